#!/bin/sh
# Builds build-aarch64/nputune-agent: one static file that runs on any 64-bit Arm Linux board.
# With the argument x86_64, it builds build-x86_64/nputune-agent likewise.
# CJSON_SOURCE may name a folder with cJSON.c and cJSON.h; otherwise apt fetches them.
set -eu
cjson=${CJSON_SOURCE:+$(realpath "$CJSON_SOURCE")}
cd "$(dirname "$0")/.."
arch=${1:-aarch64}
build=$PWD/build-$arch

fail() {
    echo "build-agent.sh: $1" >&2
    exit 1
}

# The distribution has no static cJSON, so this unpacks its source package. apt keeps its state in
# the build folder and runs none of its hooks: it needs no root and changes nothing else.
fetch_cjson() (
    rm -rf "$build/apt"
    mkdir -p "$build/apt/lists/partial" "$build/apt/empty"
    cd "$build/apt"
    apt-cache madison libcjson-dev |
        awk '$NF == "Packages" { sub("/", " ", $6); print "deb-src", $5, $6; exit }' >sources.list
    [ -s sources.list ] || fail "apt does not know libcjson-dev; run apt-get update, or set CJSON_SOURCE"
    cat >apt.conf <<END
Dir::Etc::SourceList "$PWD/sources.list";
Dir::Etc::SourceParts "$PWD/empty";
Dir::State::Lists "$PWD/lists";
Dir::Cache "$PWD";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
    apt-get -qq -c apt.conf update && apt-get -qq -c apt.conf source cjson >/dev/null ||
        fail "cannot fetch cJSON's source; install dpkg-dev, or set CJSON_SOURCE"
    mv cjson-*/ "$build/cjson"
    rm -rf "$build/apt"
)

case $arch in
aarch64) packages="gcc-aarch64-linux-gnu libc6-dev-arm64-cross" ;;
x86_64) packages="gcc-x86-64-linux-gnu libc6-dev-amd64-cross" ;;
*) fail "usage: scripts/build-agent.sh [aarch64 | x86_64]" ;;
esac
[ "$arch" != "$(uname -m)" ] || packages="gcc libc6-dev"
command -v "$arch-linux-gnu-gcc" >/dev/null && command -v cmake >/dev/null ||
    fail "install $packages cmake dpkg-dev"
[ -n "$cjson" ] || [ -d "$build/cjson" ] || fetch_cjson
cmake -S . -B "$build" -DCMAKE_TOOLCHAIN_FILE="$PWD/cmake/$arch.cmake" -DNPUTUNE_AGENT_ONLY=ON \
    -DNPUTUNE_CJSON_SOURCE="${cjson:-$build/cjson}" --no-warn-unused-cli >/dev/null
cmake --build "$build" --parallel "$(nproc)"
