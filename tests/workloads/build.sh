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
# Only the benchmark's part `gains` needs it, and few machines have a gfortran that offloads.
gfortran -O2 -g -fopenacc -foffload=nvptx-none -foffload-options=-misa=sm_80 -fcf-protection=none -no-pie \
  "$(dirname "$0")/heat.f90" -o "$1/heat" 2> /dev/null || echo "heat.f90 was not built" >&2
cp -r "$(dirname "$0")"/{*.py,ddp} "$1"
