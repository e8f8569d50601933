#!/usr/bin/env bash
# Installs the build in $1, and uses it from outside the checkout.
set -euo pipefail
source_dir=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$work"' EXIT
cmake --install "$1" --prefix "$work/prefix" >/dev/null
cd "$work"
export OPTATLAS_DIR=$work/home

cmake -S "$source_dir" -B user -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" \
  -DEXAMPLES="$source_dir/../../examples" --log-level=WARNING
cmake --build user

user/in_process | grep 'Curvature'
if ldd user/in_process | grep grpc; then exit 1; fi

prefix/bin/optatlas-server --listen 127.0.0.1:0 --http 127.0.0.1:0 &
until [[ -f home/data/addresses ]]; do kill -0 $! && sleep 0.05; done
OPTATLAS_SERVER=$(head -n 1 home/data/addresses) user/logged | grep 'Curvature'
prefix/bin/optatlas demo | grep 'chain is intact'
