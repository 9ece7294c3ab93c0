#!/usr/bin/env bash
# Runs the main job from installed copies, in a scratch folder and with no root.
#   scripts/check_install.sh          builds a fresh clone of HEAD and removes it; then runs the job
#                                     from its Debian packages, and from a prefix
#   scripts/check_install.sh BUILD    runs the job from that finished build, installed to a prefix
# CFLAGS go to the example too, as a build with sanitizers needs.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
model=/usr/share/libonnx-testdata/data/pytorch-converted/test_Conv2d/model.onnx
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset NPUTUNE_AGENT LD_LIBRARY_PATH
export XDG_CACHE_HOME=$scratch/cache
read -r -a cflags <<<"${CFLAGS:-}"

# Shows a command's output only if it fails.
quietly() {
    "$@" >"$scratch/log" 2>&1 || {
        cat "$scratch/log"
        echo "Failed: $*"
        exit 1
    } >&2
}

# Installs build $1 to one prefix, and moves that to $2.
install_and_move() {
    quietly cmake --install "$1" --prefix "$scratch/first"
    mv "$scratch/first" "$2"
}

# Prints the model's input as a .npy file. Any four of these bytes are a float between 0 and 1.
print_input() {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' \
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3, 7, 5), }"
    printf '?>=<>?=%.0s' {1..120}
}

# Builds ./by-pkg-config, ./static-by-pkg-config and by-cmake/{rt,rt_static} against prefix $1.
build_examples() {
    local flags
    cp "$1"/share/doc/nputune/examples/run_bundle.c .
    PKG_CONFIG_LIBDIR=$(dirname "$(find "$1" -name nputune-rt.pc)")
    export PKG_CONFIG_LIBDIR
    read -r -a flags < <(pkg-config --cflags --libs nputune-rt)
    quietly cc "${cflags[@]}" run_bundle.c "${flags[@]}" -o by-pkg-config \
        -Wl,-rpath,"$(pkg-config --variable=libdir nputune-rt)"
    read -r -a flags < <(pkg-config --static --cflags --libs nputune-rt)
    quietly cc "${cflags[@]}" run_bundle.c "${flags[@]/#-lnputune-rt/-l:libnputune-rt.a}" \
        -o static-by-pkg-config
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.18)
project(application C)
find_package(nputune REQUIRED)
foreach(library rt rt_static)
  add_executable(${library} run_bundle.c)
  target_link_libraries(${library} PRIVATE nputune::${library})
endforeach()
END
    quietly cmake -S . -B by-cmake -G Ninja -DCMAKE_PREFIX_PATH="$1"
    quietly cmake --build by-cmake
}

# Tunes, runs, exports and deploys with nothing but prefix $1.
main_job() (
    cd "$(mktemp -d -p "$scratch")"
    ln -s "$1/bin/nputune" linked
    # The file's last byte is its opset, 6. Conv is the same in 7, the first that nputune reads.
    { head -c -1 "$model"; printf '\7'; } >model.onnx
    print_input >x.npy
    quietly ./linked --version
    quietly ./linked tune model.onnx --out tuned --trials 2 --threads 1
    quietly ./linked run model.onnx --table tuned --strict --input 0=x.npy --output-dir expected
    quietly ./linked export tuned --format bundle --model model.onnx --out model.bundle
    build_examples "$1"
    for example in by-pkg-config static-by-pkg-config by-cmake/rt by-cmake/rt_static; do
        quietly env PATH=/nonexistent "./$example" model.bundle x.npy
        # The model's output is 2x4x5x4 floats.
        quietly cmp output-0.raw <(tail -c 640 expected/*.npy)
        rm output-0.raw
    done

    quietly ./linked predict "$1/share/nputune/workloads/grouped-conv.csv" \
        --hw "$1/share/nputune/descriptions/rk3588-a76.json"
    quietly cc -fsyntax-only -x c "$1/include/nputune/npu.h"
    quietly bash -n "$1/share/bash-completion/completions/nputune"
    quietly test -s "$1/share/man/man1/nputune.1" -a -s "$1/share/doc/nputune/docs/reference/installing.md"
    quietly "$1/bin/nputune-install-agent" --help
)

if (($#)); then
    install_and_move "$1" "$scratch/moved"
    main_job "$scratch/moved"
    echo "The main job ran from the installed build, in $SECONDS s."
    exit
fi

echo "== building a fresh clone"
clone=$scratch/clone
quietly git clone "file://$root" "$clone"
quietly cmake -S "$clone" -B "$clone/build" -G Ninja -DNPUTUNE_TESTS=OFF
quietly cmake --build "$clone/build"
install_and_move "$clone/build" "$scratch/moved"
quietly cmake "$clone/build" -DCMAKE_INSTALL_PREFIX=/usr
quietly cmake --build "$clone/build"
quietly cpack --config "$clone/build/CPackConfig.cmake" -B "$scratch/packages"
rm -rf "$clone" "$scratch/packages/_CPack_Packages"

echo "== from the prefix, with the source removed"
main_job "$scratch/moved"
rm -rf "$scratch/moved"

echo "== from the Debian packages"
for package in "$scratch"/packages/*.deb; do
    dpkg-deb --show --showformat '${Package} ${Version} needs ${Depends}\n' "$package"
    dpkg-deb --extract "$package" "$scratch/root"
done
main_job "$scratch/root/usr"
echo "All passed in $SECONDS s."
