# shellcheck shell=bash
# Sourced by the scripts that build for aarch64 on an x86-64 Debian machine. It installs what is missing:
# Debian's cross compiler and emulator, which takes root, and conda-forge's Rust, which takes micromamba.

aarch64_cache=${XDG_CACHE_HOME:-$HOME/.cache}/hookspot/aarch64
aarch64_target=aarch64-unknown-linux-gnu

# Its arguments are further Debian packages.
install_aarch64_tools() {
  local packages=(g++ g++-aarch64-linux-gnu qemu-user patchelf "$@") rust=$aarch64_cache/rust
  if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-upgrade "${packages[@]}"
  fi
  # A standard library works only with the very compiler that built it. This is the oldest that is supported.
  if [ ! -d "$rust/lib/rustlib/$aarch64_target" ]; then
    micromamba create -q -y -p "$rust" -c conda-forge --no-deps \
      {rust,rust-std-x86_64-unknown-linux-gnu,"rust-std-$aarch64_target"}=1.94
  fi
} >&2

# Cargo, with the compiler and linker that `--target $aarch64_target` needs.
aarch64_cargo() {
  PATH=$aarch64_cache/rust/bin:$PATH CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc cargo "$@"
}
