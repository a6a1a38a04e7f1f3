#!/usr/bin/env bash
# Builds the packages for $PLATFORMS into the folder $1, from the root of the source tree.
# GoReleaser builds and packs. This makes the files that it cannot: completions, licences, native libraries and the app bundle.
set -euo pipefail
export LC_ALL=C CGO_ENABLED=0 GOFLAGS=-mod=readonly GOWORK=off
umask 022 # The Debian package takes the mode of the binary as it is built.

pinned=2.11.2
tool=${XDG_CACHE_HOME:-$HOME/.cache}/exo/goreleaser-$pinned
if [[ ! -x $tool/bin/goreleaser ]]; then
	if command -v micromamba >/dev/null; then # Compiling it takes minutes.
		micromamba create -q -y -p "$tool" -c conda-forge "goreleaser=$pinned"
	else
		GOBIN=$tool/bin go install "github.com/goreleaser/goreleaser/v2@v$pinned"
	fi
fi

if [[ -z ${SOURCE_DATE_EPOCH:-} ]] && ! SOURCE_DATE_EPOCH=$(git log -1 --format=%ct); then
	echo "Outside a Git clone, set SOURCE_DATE_EPOCH." >&2
	exit 1
fi

stage=bin/release
rm -rf $stage
mkdir -p $stage/completions "$1"
go build -o $stage/exo ./cmd/exo
VERSION=$($stage/exo version | cut -d ' ' -f 2)
for shell in bash zsh fish; do
	$stage/exo completion $shell >$stage/completions/exo.$shell
done

for platform in linux/amd64 linux/arm64 darwin/arm64; do
	CGO_ENABLED=1 GOOS=${platform%/*} GOARCH=${platform#*/} go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/exo ./cmd/exo-app
done | sort -u | while read -r module dir; do
	find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copying*' \) | sort | while read -r file; do
		printf '==== %s: %s\n\n%s\n\n' "$module" "${file##*/}" "$(cat "$file")"
	done
done | cat - cmd/release/pdfium-notice.txt >$stage/THIRD_PARTY_LICENSES

for platform in $PLATFORMS; do
	if [[ $platform == linux/* ]]; then
		name=$stage/${platform/\//-}
		cmd/release/prebuild.sh "${platform#*/}" "$name.zip"
		echo "{\"Replace\": {\"native/engine/prebuilt.zip\": \"$name.zip\"}}" >"$name.json"
	fi
done

skip=()
if [[ $PLATFORMS != *linux/amd64* || ${IMAGE-} == off ]] || ! docker info &>/dev/null; then
	echo "Leaving out the container image, which needs linux/amd64 and a Docker engine." >&2
	skip=(--skip docker)
fi

DATE=$(date -u -d "@$SOURCE_DATE_EPOCH" +%FT%TZ 2>/dev/null || date -u -r "$SOURCE_DATE_EPOCH" +%FT%TZ) # GNU, or macOS.
export DATE SOURCE_DATE_EPOCH VERSION
"$tool/bin/goreleaser" release --snapshot --config cmd/release/goreleaser.yaml ${skip[@]+"${skip[@]}"}
find $stage/dist -maxdepth 1 -type f \( -name 'exo_*' -o -name SHA256SUMS \) -exec cp {} "$1" \;
if ((${#skip[@]} == 0)); then
	docker save "exo:$VERSION" exo:latest | gzip >"$1/exo_${VERSION}_image_amd64.tar.gz"
	(cd "$1" && sha256sum "exo_${VERSION}_image_amd64.tar.gz" >>SHA256SUMS)
fi
if [[ $PLATFORMS == *darwin/arm64* && $(uname) == Darwin ]]; then
	cmd/release/mac/bundle.sh "$1" $stage/dist/*darwin*/exo*
fi
cat "$1/SHA256SUMS"
