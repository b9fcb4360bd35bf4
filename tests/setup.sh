#!/usr/bin/env bash
# Installs the programs that the tests lack with apt-get, and pandas into .cupti.
set -euo pipefail
cd "$(dirname "$0")/.."
packages=()
command -v g++ > /dev/null || packages+=(g++)
command -v node > /dev/null || packages+=(nodejs)
command -v chromium > /dev/null || packages+=(chromium fonts-dejavu-core)
{ command -v mpirun && mpicc -E -include mpi.h -xc /dev/null; } > /dev/null 2>&1 ||
  packages+=(openmpi-bin libopenmpi-dev)
python3 -m pip --version > /dev/null 2>&1 || packages+=(python3-pip)
if [ ${#packages[@]} -gt 0 ]; then
  if ! command -v apt-get > /dev/null; then
    echo "The tests need what Debian calls ${packages[*]}. Install that, and run this again." >&2
    exit 1
  fi
  echo "Installing ${packages[*]}" >&2
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${packages[@]}" > /dev/null
fi
if ! PYTHONPATH=.cupti/pandas python3 -c 'import pandas' 2> /dev/null; then
  python3 -m pip install --quiet --upgrade --target .cupti/pandas pandas
fi
