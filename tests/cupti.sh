#!/usr/bin/env bash
# Prints the folder of a CUPTI wheel's libraries, after fetching the wheel into .cupti if need be.
# The default is the pinned version, with the headers that the tests compile against.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- nvidia-cuda-cupti==13.0.85 'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-crt==13.0.*' 'nvidia-nvtx==13.0.*'
folder="$PWD/.cupti/${1//=/-}"
if [ ! -d "$folder" ]; then
  python3 -m pip install --quiet --no-deps --upgrade --target "$folder.partial" "$@" >&2
  mv "$folder.partial" "$folder"
fi
dirname "$(find "$folder" -name libnvperf_host.so)"
