#!/bin/sh
# Rewrites the hashed requirement files beside this script from the pins below. Needs uv.
# Arguments go to `uv pip compile`: --upgrade also moves the packages that are not pinned here.
set -eu
cd "$(dirname "$0")"

mlx=0.32.5
mlx_lm=0.32.2
options="$*"
# Every runner needs these for its messages, and for the certificate of its channel.
messages="msgspec cryptography"

# lock FILE REQUIREMENT... resolves for every platform and Python version at once.
lock() {
	file=$1
	shift
	# shellcheck disable=SC2086
	printf '%s\n' "$@" | uv pip compile - --quiet --output-file "$file" $options \
		--universal --python-version 3.11 --only-binary :all: \
		--generate-hashes --no-header --no-annotate
}

# The kernels share types with MLX's bindings, so nanobind must be the release that built MLX.
lock runner.txt "mlx==$mlx" "mlx-lm==$mlx_lm" nanobind==3.1.0 llguidance==1.9.1 regex $messages

# On Linux, one of these is installed beside runner.txt. On macOS, that alone brings Metal.
lock cpu.txt "mlx-cpu==$mlx; sys_platform == 'linux'"
# MLX compiles kernels with the runtime's headers, and only its build for CUDA 13 asks for them.
lock cuda12.txt "mlx-cuda-12==$mlx; sys_platform == 'linux'" "nvidia-cuda-runtime-cu12==12.9.*; sys_platform == 'linux'"
lock cuda13.txt "mlx-cuda-13==$mlx; sys_platform == 'linux'"

# Image models have an environment of their own. mflux asks for CUDA on any Linux, and for packages
# that only its other models import.
edits=$(mktemp -d)
echo "mlx==$mlx" >"$edits/overrides"
printf '%s\n' fonttools hf-transfer matplotlib opencv-python torch >"$edits/excludes"
(options="$options --overrides $edits/overrides --excludes $edits/excludes" && lock images.txt mflux==0.24.0 jinja2 $messages)
rm -r "$edits"

# The rest are at versions that can be installed beside the runner's.
options="$options --constraints runner.txt"

# GGUF models have an environment without MLX. pip needs scikit-build-core to download the source
# package that exo_llama/upstream.py pins.
lock llama.txt numpy llguidance jinja2 tokenizers transformers gguf cmake ninja scikit-build-core $messages

# Tools for developers.
lock test.txt pytest
(options="$options --constraints llama.txt" && lock lint.txt ruff mypy clang-format deno pillow)

# This goes on top of runner.txt, which has its other packages. Only mlx-whisper's converter imports torch.
edits=$(mktemp)
{ echo torch && sed -n 's/==.*//p' runner.txt | grep -vx numpy; } >"$edits"
(options="$options --excludes $edits" && lock speech.txt mlx-whisper==0.4.3 av)
rm "$edits"

# These go on top of runner.txt. The towers need nothing else of what mlx-vlm asks for.
options="$options --no-deps"
lock vision.txt mlx-vlm==0.8.6 pillow requests certifi charset-normalizer idna urllib3
# And this on top of llama.txt. The front end runs mlx-lm's parsers of tool calls, which need no MLX.
lock parsers.txt "mlx-lm==$mlx_lm"
