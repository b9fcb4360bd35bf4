#!/usr/bin/env bash
# Runs every GPU test. It needs an H100, nvcc, and a Python with PyTorch, Triton, JAX, CuPy and pandas.
# `tests/gpu.sh managed` runs the one test that allocates managed memory instead.
set -euo pipefail
cd "$(dirname "$0")/.."
export GPUCOUNT_WORKLOADS="$PWD/target/workloads"
tests/workloads/build.sh "$GPUCOUNT_WORKLOADS"
cargo test --release --locked --test "${1:-gpu}" -- --ignored --test-threads 1 "${@:2}"
