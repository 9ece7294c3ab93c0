# Sourced by the other scripts: the Debian and Ubuntu packages that the project needs.

build_packages=(
    gcc libc6-dev cmake ninja-build libisl-dev libgsl-dev libcsv-dev libcjson-dev libsqlite3-dev
    libprotobuf-c-dev protobuf-c-compiler libonnx-dev
)
test_packages=(
    libcmocka-dev libonnx-testdata dpkg-dev clang-format clang-tidy python3-venv qemu-user binutils file
    openssh-client openssh-server valgrind g++ clang lld pkg-config make
)
if [[ $(uname -m) != aarch64 ]]; then
    test_packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
fi

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "This needs root, and there is no sudo. Run as root: $*" >&2
        return 1
    fi
}

# Installs those of the named packages that are missing.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "Not Debian or Ubuntu: assuming that you have the equivalents of $*" >&2
        return
    fi
    local package missing=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == *ii* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq || echo "Going on with the package lists at hand" >&2
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
    # Tests start an sshd of their own on loopback. Debian would leave one listening on port 22.
    if [[ " ${missing[*]} " == *" openssh-server "* && -d /run/systemd/system ]]; then
        as_root systemctl disable --now ssh.socket ssh.service >&2
    fi
}

# Makes .venv hold the Python packages of the named groups in pyproject.toml.
install_python() {
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    local group
    for group in "$@"; do
        cmp -s pyproject.toml ".venv/$group.installed" && continue
        .venv/bin/pip install --quiet 'pip>=25.1'
        .venv/bin/pip install --quiet --group "$group"
        cp pyproject.toml ".venv/$group.installed"
    done
}
