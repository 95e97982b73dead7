# shellcheck shell=bash
# Sourced by the other scripts: installs what they need, and says so.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Peers and linters from PyPI. They stay off PATH, so that no test finds a Ninja by accident.
tools=$root/target/tools
release=${CARGO_TARGET_DIR:-$root/target}/release

say() { printf '\n==> %s\n' "$*" >&2; }
die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}
has() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif has sudo; then
    say "Running with sudo: $*"
    sudo "$@"
  else
    die "this needs root, and there is no sudo; run as root: $*"
  fi
}

update_package_lists() {
  [ -n "${package_lists_updated:-}" ] && return
  # One unreachable third-party source is no reason to stop.
  as_root apt-get -qq update || true
  package_lists_updated=yes
}

install_packages() {
  [ $# -gt 0 ] || return 0
  has apt-get || die "please install what Debian calls: $*"
  say "Installing $*"
  update_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# need PROGRAM[:PACKAGE]...
need() {
  local missing=() item
  for item in "$@"; do
    has "${item%%:*}" || missing+=("${item#*:}")
  done
  install_packages "${missing[@]}"
}

need_rust() {
  has cargo || die "please install Rust 1.95 or later"
  need cc:gcc
  [ -e /usr/include/stdio.h ] || install_packages libc6-dev
}

# Sets `llvm` to the suffix of the newest LLVM that hone can stage links with, such as -22.
need_llvm() {
  local version
  for version in 22 21 20 19; do
    llvm=-$version
    has "clang$llvm" && has "ld.lld$llvm" && has "llvm-ar$llvm" && return
  done
  llvm=
  if has ld.lld && has llvm-ar && clang --version 2>/dev/null | grep -qE 'clang version (19|[2-9][0-9])\.'; then
    return
  fi
  has apt-get || die "please install Clang, lld and LLVM's tools, all of version 19 or later"
  update_package_lists
  for version in 22 21 20 19; do
    if apt-cache show "lld-$version" >/dev/null 2>&1; then
      llvm=-$version
      install_packages "clang$llvm" "lld$llvm" "llvm$llvm"
      return
    fi
  done
  die "this system's packages have no LLVM 19 or later; please install one"
}

# All that the tests and benchmarks compare hone with, or build with it.
need_peers() {
  need_rust
  need_llvm
  need cmake meson make g++ pkg-config xz:xz-utils bzip2 patch python3 tmux ccache gdb gfortran
  if [ -n "$llvm" ]; then
    need "clang-scan-deps$llvm:clang-tools$llvm" "clangd$llvm" "clang-tidy$llvm"
    [ -d "$("clang$llvm" -print-resource-dir)/lib" ] || install_packages "libclang-rt$llvm-dev"
  fi
  # AArch64 programs are linked against these libraries, and run under qemu.
  if [ "$(uname -m)" != aarch64 ]; then
    need qemu-aarch64:qemu-user
    compgen -G '/usr/lib/gcc-cross/aarch64-linux-gnu/*/libstdc++.a' >/dev/null ||
      install_packages "libstdc++-$(g++ -dumpversion)-dev-arm64-cross"
  fi
  need git bindgen protoc:protobuf-compiler protoc-gen-c:protobuf-c-compiler
  need ip:iproute2 bison flex cppcheck include-what-you-use:iwyu node:nodejs
  local module missing=()
  # Debian 12's bindgen needs the libclang of its own day.
  if [[ $(bindgen --version) == "bindgen 0.60."* && ! -e /usr/lib/llvm-14/lib/libclang.so.1 ]]; then
    missing+=(libclang1-14 libclang-common-14-dev)
  fi
  for module in zlib:zlib1g-dev liblzma:liblzma-dev libprotobuf-c:libprotobuf-c-dev protobuf:libprotobuf-dev \
    Qt5Widgets:qtbase5-dev; do
    pkg-config --exists "${module%:*}" || missing+=("${module#*:}")
  done
  install_packages "${missing[@]}"
  cmp -s "$root/scripts/requirements.txt" "$tools/installed" && return
  say "Installing scripts/requirements.txt into $tools"
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  python3 -m venv --clear "$tools"
  "$tools/bin/pip" install -q --disable-pip-version-check -r "$root/scripts/requirements.txt"
  "$tools/bin/pip" install -q --disable-pip-version-check --target "$tools/old" 'ninja==1.11.1.4'
  cp "$root/scripts/requirements.txt" "$tools/installed"
}

build_hone() {
  say "Building hone"
  cargo build --release --locked --manifest-path "$root/Cargo.toml"
}

# Sets `scratch` to a new directory that goes when the script ends.
make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  export HONE_CACHE_DIR=$scratch/store
}

export release
