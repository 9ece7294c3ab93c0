#!/usr/bin/env bash
# Runs examples/tune-farm.sbatch, and a tune through srun, on a private Slurm of one node.
#   scripts/check_slurm.sh [BUILD_FOLDER]
# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2. It does not install
# them, because their packages start system services. To prevent that, first run
#   systemctl mask munge slurmctld slurmd
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
build=$(realpath "${1:-$root/build}")
export NPUTUNE=$build/nputune

fail() {
    echo "check_slurm: $*" >&2
    exit 1
}

for program in slurmctld slurmd sbatch munged ip "$NPUTUNE"; do
    command -v "$program" >/dev/null || fail "$program is missing; see the top of $0"
done
((EUID == 0)) || fail "slurmd needs root"

# Slurm binds the address of the host's name, and srun every address. In these namespaces both mean
# loopback, and the ports are free.
if [[ ${2:-} != --inside ]]; then
    exec unshare --net --uts "$0" "$build" --inside
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # or getaddrinfo, with AI_ADDRCONFIG, resolves nothing
hostname localhost

scratch=$(mktemp -d)
daemons=()
finish() {
    local status=$? index
    ((status == 0)) || tail -n 15 "$scratch"/*.log >&2 || true
    ((${#daemons[@]} < 3)) || timeout 10 scancel --user=root || true
    for ((index = ${#daemons[@]} - 1; index >= 0; index--)); do
        kill "${daemons[index]}" && wait "${daemons[index]}" || true
    done
    rm -rf "$scratch"
}
trap finish EXIT
cd "$scratch"
export SLURM_CONF=$scratch/slurm.conf XDG_CACHE_HOME=$scratch/cache

# Runs the command until it succeeds, for at most that many seconds.
await() {
    local end=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS < end)) || fail "gave up waiting for: $*"
        sleep 0.2
    done
}
node_is_idle() { [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }

start_slurm() {
    chmod 755 . # munged insists
    mkdir state spool
    (umask 077 && head -c 128 /dev/urandom >munge.key)
    cat >slurm.conf <<END
ClusterName=nputune
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=boards Nodes=localhost Default=YES State=UP
END
    munged --foreground --key-file="$scratch/munge.key" --socket="$scratch/munge.socket" \
        --pid-file="$scratch/munged.pid" --seed-file="$scratch/munge.seed" &>munged.log &
    daemons+=($!)
    await 10 test -S munge.socket
    slurmctld -D &>slurmctld.log &
    daemons+=($!)
    slurmd -D &>slurmd.log &
    daemons+=($!)
    await 30 node_is_idle
    local addresses
    addresses=$(ss --no-header --listening --tcp --numeric | awk '{print $4}' | sort | xargs)
    [[ $addresses == "127.0.0.1:16817 127.0.0.1:16818" ]] || fail "Slurm listens on $addresses"
    echo "ok: $(sinfo --version) listens on $addresses"
}

# The simulator is deterministic, so every way of tuning must give the same table.
check_table() {
    cmp single/table.json "$1/table.json" || fail "the table in '$1' is not that of a single run"
    echo "ok: $2 gives the table of a single run"
}

cat >layers.csv <<END
name,op,dtype,m,k,n
first,matmul,int8,64,64,64
second,matmul,int8,13,17,19
third,matmul,int8,128,32,48
fourth,matmul,int8,24,96,40
fifth,matmul,int8,8,256,16
END
options=(--strategy random --trials 4)
"$NPUTUNE" tune layers.csv --out single --device dma-sim "${options[@]}" &>single.log
start_slurm

sbatch --quiet --array=0-2 "$root/examples/tune-farm.sbatch" layers.csv "the farm" \
    --device dma-sim "${options[@]}"
await 180 queue_is_empty
cat nputune-*-merge.log
check_table "the farm" "an array of 3 shards and its merge"

"$NPUTUNE" tune layers.csv --out remote "${options[@]}" \
    --device "dma-sim@exec:srun --unbuffered ${build@Q}/nputune-agent" &>remote.log
check_table remote "tuning through srun"
await 30 queue_is_empty
