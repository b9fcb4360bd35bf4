#!/usr/bin/env bash
# Compiles the workloads with nvcc into the given folder, for an H100 unless CUDA_ARCH says otherwise.
set -euo pipefail
mkdir -p "$1"
for source in "$(dirname "$0")"/*.cu; do
  program="$1/$(basename "$source" .cu)"
  flags=(-arch="${CUDA_ARCH:-sm_90}" -lineinfo -Xlinker -s -lcuda)
  # Its findings name lines of the host.
  [ "$(basename "$source")" != habits.cu ] || flags=("${flags[0]}" -g)
  grep -q -- -rdc=true "$source" && flags+=(-rdc=true -lcudadevrt)
  [ "$program" -nt "$source" ] || nvcc "$source" "${flags[@]}" -o "$program"
done
cp -r "$(dirname "$0")"/{*.py,ddp} "$1"
