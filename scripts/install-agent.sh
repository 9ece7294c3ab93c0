#!/bin/sh
# Builds the agent for HOST's architecture and puts it in ~/.local/bin there, through ssh alone and
# with no root. The old agent stays until the new one has been seen to run.
#   scripts/install-agent.sh HOST [AGENT]    AGENT is a file to copy instead of building one
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)

fail() {
    printf 'install-agent.sh: %s\n' "$1" >&2
    exit "${2:-1}"
}

# Runs the script $1, which has no single quote, with sh on the board, whatever its login shell.
on_board() {
    ssh -T -oRemoteCommand=none -oClearAllForwardings=yes -oServerAliveInterval=5 \
        -- "$host" "exec sh -c '$1'"
}

[ $# = 1 ] || [ $# = 2 ] || fail "usage: scripts/install-agent.sh HOST [AGENT]" 2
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
    echo "Building the agent for $machine" >&2
    "$root/scripts/build-agent.sh" "${machine#Linux }" >/dev/null
    agent=$root/build-${machine#Linux }/nputune-agent
fi
[ -f "$agent" ] || fail "there is no file $agent" 2

version=$(sed -n 's/^project(nputune VERSION \([0-9.]*\).*/\1/p' "$root/CMakeLists.txt")
protocol=$(sed -n 's/.*PROTOCOL_VERSION = \([0-9]*\).*/\1/p' "$root/hw/frame.h")
wanted="nputune-agent $version (protocol $protocol)"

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
