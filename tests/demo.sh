#!/usr/bin/env bash
# Builds gpucount and profiles its demo, fetching CUPTI where none is installed. With no GPU, it shows a recording.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --release --locked
gpucount="${CARGO_TARGET_DIR:-target}/release/gpucount"
if ! why=$("$gpucount" demo 2>&1); then
  echo "$why"
  echo "There is no GPU to run on, so this is the overview of a small PyTorch model, recorded on an H100."
  echo
  exec "$gpucount" report tests/recordings/format-3-steps.gpucount "$@"
fi
"$gpucount" doctor > /dev/null 2>&1 || "$gpucount" fetch
exec "$gpucount" --print-summary per-kernel "$@" -- demo
