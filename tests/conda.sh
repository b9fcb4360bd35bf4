#!/usr/bin/env bash
# Prints the folder of a conda-forge environment with these packages, after making it in .cupti if need be.
set -euo pipefail
cd "$(dirname "$0")/.."
folder="$PWD/.cupti/conda-$(echo "$*" | tr -c 'a-z0-9.\n' -)"
if [ ! -e "$folder/made" ]; then
  micromamba create --yes --prefix "$folder" --channel conda-forge "$@" >&2
  touch "$folder/made"
fi
echo "$folder"
