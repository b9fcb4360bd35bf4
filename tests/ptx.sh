#!/usr/bin/env bash
# Compiles each .cu file under src to the .ptx file beside it. Run it, with nvcc on the PATH, after
# changing one: the PTX is checked in so that gpucount builds with no CUDA toolkit.
set -euo pipefail
cd "$(dirname "$0")/.."
for source in src/*/*.cu; do
  # The kernels use nothing newer than PTX 7.0, and saying so lets older drivers load them.
  nvcc -arch=compute_75 -ptx "$source" -o /dev/stdout |
    sed -e '/^\s*\/\//d' -e '/^\s*$/d' -e 's/^\.version .*/.version 7.0/' > "${source%.cu}.ptx"
  ptxas -arch=sm_75 "${source%.cu}.ptx" -o /dev/null
done
