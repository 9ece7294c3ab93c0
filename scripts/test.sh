#!/usr/bin/env bash
# Installs what is missing, then runs the linters and the tests.
#   scripts/test.sh                   everything
#   scripts/test.sh lint              only the linters
#   scripts/test.sh tests [ARG]...    only the tests; arguments go to ctest, as in -R store
#   scripts/test.sh threads           only the threaded tests, under ThreadSanitizer
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

build=build-asan
jobs=$(nproc)

configure() {
    install_packages "${build_packages[@]}" "${test_packages[@]}"
    # -O1 compiles much faster than -O2 under the sanitizers, and runs nearly as fast.
    cmake -S . -B $build -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Check \
        -DCMAKE_C_FLAGS_CHECK=-O1 -DNPUTUNE_SANITIZE=address,undefined -DNPUTUNE_WERROR=ON
}

# Prints the project's files that match the pattern, the longest first so that jobs end together.
sources() {
    find base hw kernels costmodel results tuner tests scripts -name "$1" -printf '%s %p\n' |
        sort -rn | cut -d' ' -f2-
}

lint() {
    echo "== clang-format"
    sources '*.[ch]' | xargs -P "$jobs" -n 64 clang-format --dry-run --Werror

    echo "== ruff and mypy"
    install_python lint
    .venv/bin/ruff check --quiet scripts
    .venv/bin/ruff format --quiet --check scripts
    .venv/bin/mypy

    echo "== clang-tidy"
    cmake --build $build --target nputune_onnx_proto # makes the generated headers
    # The analyser's time goes to the few functions that exhaust its budget of paths.
    sources '*.c' | xargs -P "$jobs" -n 4 clang-tidy -p $build --quiet \
        --extra-arg=-Xclang --extra-arg=-analyzer-config \
        --extra-arg=-Xclang --extra-arg=max-nodes=10000 2>&1 |
        sed '/^[0-9]* warnings\{0,1\} generated\.$/d'
}

tests() {
    echo "== tests, under AddressSanitizer and UndefinedBehaviorSanitizer"
    cmake --build $build --parallel "$jobs"
    scripts/build-agent.sh
    export NPUTUNE_AARCH64_AGENT=$PWD/build-aarch64/nputune-agent
    [[ -x $NPUTUNE_AARCH64_AGENT ]]
    (cd $build && ctest -j "$jobs" --output-on-failure --no-tests=error "$@")
}

threads() {
    echo "== threaded tests, under ThreadSanitizer"
    local programs=(hw_test_runtime kernels_test_build tuner_test_driver tuner_test_npu_driver
        tuner_test_pool tuner_test_tune_pool)
    cmake -S . -B build-tsan -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Check \
        -DCMAKE_C_FLAGS_CHECK=-O1 -DNPUTUNE_SANITIZE=thread -DNPUTUNE_WERROR=ON
    cmake --build build-tsan --parallel "$jobs" --target nputune nputune-agent "${programs[@]}"
    # Older ThreadSanitizers fail where addresses are very random. A container may forbid setarch.
    local launcher=(setarch -R)
    "${launcher[@]}" true 2>/dev/null || launcher=(env)
    (cd build-tsan && TSAN_OPTIONS=halt_on_error=1 "${launcher[@]}" ctest -j "$jobs" \
        --output-on-failure --no-tests=error -R "^($(IFS='|'; echo "${programs[*]}"))\$")
}

case ${1:-all} in
all) configure; lint; tests; threads ;;
lint) configure; lint ;;
tests) configure; tests "${@:2}" ;;
threads) configure; threads ;;
*) echo "usage: $0 [lint | threads | tests [CTEST-ARGUMENT]...]" >&2; exit 2 ;;
esac
echo "All passed in $SECONDS s."
