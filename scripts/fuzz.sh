#!/usr/bin/env bash
# Runs the fuzz targets of tests/fuzz/ one after another, under ASan and UBSan.
#   scripts/fuzz.sh [SECONDS] [NAME]...    by default, every target for 300 s
# Logs, findings and the corpus, which later runs go on from, are in build-fuzz/work/NAME/.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

build=build-fuzz
seconds=300
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
    seconds=$1
    shift
fi
mapfile -t known < <(basename -s .c tests/fuzz/fuzz_*.c | cut -d_ -f2-)
(($#)) || set -- "${known[@]}"
for name; do
    if [[ ! -f tests/fuzz/fuzz_$name.c ]]; then
        echo "usage: $0 [SECONDS] [NAME]...; '$name' is not one of: ${known[*]}" >&2
        exit 2
    fi
done

install_packages "${build_packages[@]}" libcmocka-dev libonnx-testdata clang libclang-rt-dev
cmake -S . -B $build -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER=clang -DNPUTUNE_FUZZ=ON \
    -DCMAKE_BUILD_TYPE=Check -DCMAKE_C_FLAGS_CHECK="-O1 -fsanitize=fuzzer-no-link" \
    -DNPUTUNE_SANITIZE=address,undefined >/dev/null
cmake --build $build --parallel "$(nproc)" --target "${@/#/fuzz_}" >$build/build.log ||
    { cat $build/build.log >&2; exit 1; }

# Prints the number that last follows the word in the log.
figure() {
    grep -aoE "$1 *[0-9]+" "$2" | tail -1 | grep -oE '[0-9]+$' || echo 0
}

# Prints a row of the table, and fails after a finding: a crash, a leak, undefined behaviour, an
# input that takes 10 s, or an allocation of 512 MB.
fuzz() {
    local work=$build/work/$1 findings=0
    rm -rf "$work/seeds"
    mkdir -p "$work"/{seeds,corpus,findings}
    NPUTUNE_FUZZ_SEEDS=$work/seeds UBSAN_OPTIONS=print_stacktrace=1 \
        ASAN_OPTIONS=quarantine_size_mb=32 "$build/tests/fuzz_$1" \
        -max_total_time="$seconds" -timeout=10 -malloc_limit_mb=512 -max_len=16384 -len_control=50 \
        -close_fd_mask=2 -print_final_stats=1 -dict="$work/seeds.dict" \
        -artifact_prefix="$work/findings/" "$work/corpus" "$work/seeds" >"$work/log" 2>&1 ||
        findings=1
    printf '%-12s %11s %7s %9s %9s\n' "$1" "$(figure executed_units: "$work/log")" \
        "$(figure cov: "$work/log")" "$(figure ft: "$work/log")" $findings
    ((findings == 0)) && return
    grep -aE '^(SUMMARY|Broken promise)|Test unit written' "$work/log" | sed 's/^/    /'
    echo "    See $work/log"
    return 1
}

status=0
printf '%-12s %11s %7s %9s %9s\n' target executions edges features findings
for name; do
    fuzz "$name" || status=1
done
exit $status
