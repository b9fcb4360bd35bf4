#!/usr/bin/env bash
# Builds gpucount and profiles its demo, fetching CUPTI where none is installed.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --release --locked
gpucount="${CARGO_TARGET_DIR:-target}/release/gpucount"
if ! "$gpucount" list chips > /dev/null 2>&1; then
  GPUCOUNT_CUPTI_DIR=$(tests/cupti.sh)
  export GPUCOUNT_CUPTI_DIR
fi
exec "$gpucount" --print-summary per-kernel "$@" -- demo
