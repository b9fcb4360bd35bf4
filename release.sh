#!/usr/bin/env bash
# Builds the files of a release into target/dist: a wheel for glibc 2.28, and the source archive.
# It needs cargo, binutils and `pip install 'maturin[zig]'`. It publishes nothing.
set -euo pipefail
cd "$(dirname "$0")"
rm -rf target/dist
maturin build --release --zig --compatibility manylinux_2_28 --out target/dist
maturin sdist --out target/dist
# maturin checks the binary, but cannot see the libraries that it carries inside.
newest=$(find target/*-linux-gnu/release/build/gpucount-*/out -maxdepth 1 -name '*.so' -exec objdump -T {} + |
  grep -o 'GLIBC_2[.0-9]*' | sort -V | tail -n 1)
if [ "$(printf '%s\n' "$newest" GLIBC_2.28 | sort -V | tail -n 1)" != GLIBC_2.28 ]; then
  echo "an embedded library needs $newest" >&2
  exit 1
fi
(cd target/dist && sha256sum -- * > SHA256SUMS)
