#!/bin/sh
# Puts the agent for HOST's architecture in ~/.local/bin there, through ssh alone and with no root.
# The old agent stays until the new one has been seen to run. In the source tree this builds the
# agent; installed as nputune-install-agent, it takes one that was installed with it.
set -eu
here=$(dirname "$(realpath "$0")")
usage="usage: ${0##*/} HOST [AGENT]    AGENT is the file to copy, if not the usual one"

# CMake sets this in the installed copy: the folder of the static agents, from this one.
agents=

fail() {
    printf '%s: %s\n' "${0##*/}" "$1" >&2
    exit "${2:-1}"
}

# Runs the script $1, which has no single quote, with sh on the board, whatever its login shell.
on_board() {
    ssh -T -oRemoteCommand=none -oClearAllForwardings=yes -oServerAliveInterval=5 \
        -- "$host" "exec sh -c '$1'"
}

# Sets agent to the file for architecture $1.
choose_agent() {
    if [ -z "$agents" ]; then
        echo "Building the agent for $1" >&2
        "$here/build-agent.sh" "$1" >/dev/null
        agent=$here/../build-$1/nputune-agent
    elif [ -f "$here/$agents/$1/nputune-agent" ]; then
        agent=$here/$agents/$1/nputune-agent
    elif [ "$1" = "$(uname -m)" ]; then
        echo "Copying this machine's agent, which needs cJSON and as new a libc on $host" >&2
        agent=$here/nputune-agent
    else
        fail "this copy of nputune was installed with no agent for $1. Make one with \
\`scripts/build-agent.sh $1\` in nputune's source, and name that file after $host"
    fi
}

[ "${1:-}" != --help ] || { echo "$usage"; exit; }
[ $# = 1 ] || [ $# = 2 ] || fail "$usage" 2
host=$1 agent=${2:-}
case ${host#ssh://} in
'' | -* | *@-* | *[!A-Za-z0-9._@:%+-]*)
    fail "a host name may not start with '-' or hold white space or shell characters" 2
    ;;
esac

if [ -z "$agent" ]; then
    # A login script may print too, so the answer is marked.
    answer=$(on_board 'echo; echo nputune-machine $(uname -sm)' </dev/null) ||
        fail "cannot log in; make \`ssh $host true\` work first"
    machine=$(printf '%s\n' "$answer" | sed -n 's/^nputune-machine //p')
    case $machine in
    'Linux aarch64' | 'Linux x86_64') ;;
    *) fail "$host is '$machine', but the agent needs Linux on aarch64 or x86_64" ;;
    esac
    choose_agent "${machine#Linux }"
fi
[ -f "$agent" ] || fail "there is no file $agent" 2

if [ -n "$agents" ]; then
    wanted=$("$here/nputune-agent" --version)
else
    version=$(sed -n 's/^project(nputune VERSION \([0-9.]*\).*/\1/p' "$here/../CMakeLists.txt")
    protocol=$(sed -n 's/.*PROTOCOL_VERSION = \([0-9]*\).*/\1/p' "$here/../hw/frame.h")
    wanted="nputune-agent $version (protocol $protocol)"
fi

script="set -e; wanted=\"$wanted\"; size=$(wc -c <"$agent");"$(tr '\n' ' ' <<'END'
mkdir -p "$HOME/.local/bin"; cd "$HOME/.local/bin";
new=./.nputune-agent.$$; trap "rm -f $new" EXIT; trap "exit 1" HUP TERM PIPE;
cat >$new; chmod 755 $new;
[ $(wc -c <$new) = $size ] || { echo "The copy is incomplete" >&2; exit 1; };
found=$($new --version) || { echo "The new agent does not run on $(uname -m)" >&2; exit 1; };
[ "$found" = "$wanted" ] || { echo "The new agent is $found, not $wanted" >&2; exit 1; };
mv -f $new nputune-agent
END
)
on_board "$script" <"$agent" >/dev/null || fail "nothing was installed on $host"
echo "Installed $wanted in ~/.local/bin on $host. Next: nputune doctor --device cpu@ssh:$host"
