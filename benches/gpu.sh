#!/usr/bin/env bash
# Runs the GPU benchmark, or the parts of it that are named. It needs nvcc and PyTorch.
set -euo pipefail
cd "$(dirname "$0")/.."
export GPUCOUNT_WORKLOADS="$PWD/target/workloads"
tests/workloads/build.sh "$GPUCOUNT_WORKLOADS"
cargo bench --locked --bench gpu -- "$@"
