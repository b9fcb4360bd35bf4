#!/usr/bin/env bash
# Builds the stand-in libcuda and libcupti, and the programs that use them, into the given folder.
set -euo pipefail
mkdir -p "$1"
out=$(realpath "$1")
cd "$(dirname "$0")"
real=$(../cupti.sh)
[ -e "$out/app" ] && [ -z "$(find . -newer "$out/app" -type f)" ] && exit
cxx() { c++ -std=gnu++20 -O1 -g1 -w -fPIC -pthread -I "$real/../include" -L "$out" -Wl,-rpath,"$out" "$@"; }
ln -sfn "$real" "$out/real"
ln -sf "$real"/libnvperf_{host,target}.so "$out"
cxx -shared -Wl,-soname,libcuda.so.1 libraries/{driver,memory,graphs}.cpp -o "$out/libcuda.so.1"
cxx -shared -Wl,-Bsymbolic libraries/{callbacks,ranges,instructions,sampling}.cpp -l:libcuda.so.1 -lnvperf_host -o "$out/libcupti.so.13" &
cxx -shared libraries/management.cpp -o "$out/libnvidia-ml.so.1"
for library in kernels plugin; do cxx -shared "programs/$library.cpp" -l:libcuda.so.1 -o "$out/$library.so"; done
cxx -O0 -g programs/app.cpp -l:libcuda.so.1 -o "$out/app.partial"
wait $!
mv "$out/app.partial" "$out/app"
