# shellcheck shell=bash
# Sourced after prerequisites.sh: what the tests and the benchmark of `hone optimize` need.

# Call it after need_peers, which sets `llvm`.
need_optimize_tools() {
  local suffix=${llvm:-}
  need "llvm-bolt$suffix:bolt$suffix" strip:binutils perf:linux-perf chromium tclsh:tcl
  [ -e "$(cc -print-file-name=libmimalloc.so)" ] || install_packages libmimalloc-dev
  # Debian packages BOLT's instrumentation runtime apart from it.
  local bolt
  bolt=$(realpath "$(command -v "llvm-bolt$suffix")")
  [ -e "${bolt%/*}/../lib/libbolt_rt_instr.a" ] || install_packages "libbolt$suffix-dev"
}
