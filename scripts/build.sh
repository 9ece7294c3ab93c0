#!/usr/bin/env bash
# Installs what is missing, and makes all that `cmake --install build` installs.
# Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/packages.sh

install_packages "${build_packages[@]}"
[[ -f build/CMakeCache.txt ]] || set -- -G Ninja -DNPUTUNE_TESTS=OFF "$@"
cmake -S . -B build --log-level=WARNING "$@"
cmake --build build --parallel "$(nproc)" --target nputune nputune-agent manual nputune-rt nputune-rt-static
