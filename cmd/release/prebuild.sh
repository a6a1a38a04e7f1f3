#!/usr/bin/env bash
# Writes the CPU kernels and llama.cpp for the Go architecture $1 to the zip file $2. It needs Linux, micromamba and GCC 12.
set -euo pipefail

machine=$([[ $1 == amd64 ]] && echo x86_64 || echo aarch64)
compiler=$machine-linux-gnu-g++-12 # A newer one needs a newer libstdc++ than MLX does.
if ! command -v "$compiler" >/dev/null; then
	echo "There is no $compiler: install g++-12, and for Arm g++-12-aarch64-linux-gnu." >&2
	exit 1
fi

cache=${XDG_CACHE_HOME:-$HOME/.cache}/exo/release
pinned=3.13.15 # The minor version is prebuiltPython, in native/engine.
python=$cache/python-$pinned/bin/python
if [[ ! -x $python ]]; then
	micromamba create -q -y -p "$cache/python-$pinned" --override-channels -c conda-forge python=$pinned pip
fi

locked() { (cd native/engine/requirements && awk -v names="^($1)==" '/^[a-z]/ { wanted = $0 ~ names } wanted' "${@:2}"); }
install() {
	"$python" -I -m pip install --quiet --only-binary :all: --no-deps --require-hashes --root-user-action ignore \
		--requirement /dev/stdin "$@"
}
locked 'cmake|ninja|scikit-build-core|packaging|pathspec' llama.txt | install

requirements=$(locked 'mlx|mlx-cpu|nanobind' runner.txt cpu.txt)
build=$cache/$machine-$({ echo "$requirements" && "$compiler" --version; } | sha256sum | cut -c 1-16)
if [[ ! -d $build/packages ]]; then
	install --target "$build/packages" --platform "manylinux_2_35_$machine" <<<"$requirements"
fi
PYTHONPATH=native/python:$build/packages "$python" -B cmd/release/prebuild.py "$machine" "$compiler" "$build" "$2"
