#!/usr/bin/env bash
# Prints how many of the agent's lines the stand-in tests reach. It needs `rustup component add llvm-tools`.
set -euo pipefail
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="$PWD/target/coverage"
profiles="$CARGO_TARGET_DIR/profiles" tools="$(rustc --print target-libdir)/../bin"
rm -rf "$profiles"
# Counters are mapped to their file (%c), since many of the programs end by _exit or a signal.
RUSTFLAGS='-C instrument-coverage -C llvm-args=-runtime-counter-relocation' \
  LLVM_PROFILE_FILE="$profiles/%c%4m.profraw" tests/run.sh --test standin
"$tools/llvm-profdata" merge -sparse "$profiles"/*.profraw -o "$profiles/all"
"$tools/llvm-cov" report -instr-profile "$profiles/all" "$CARGO_TARGET_DIR"/debug/build/gpucount-*/out/agent.so src/agent
