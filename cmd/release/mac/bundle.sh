#!/usr/bin/env bash
# Packs the programs $2... as exo.app, and writes that and its Homebrew cask to the folder $1.
# The cask downloads from $RELEASE_URL, or else from that folder.
set -euo pipefail
here=$(dirname "$0") out=$(cd "$1" && pwd) stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT
contents=$stage/exo.app/Contents archive=$out/exo_${VERSION}_app.zip

mkdir -p "$contents"/{MacOS,Resources}
cp "${@:2}" "$contents/MacOS"
cp "$here/exo.icns" LICENSE bin/release/THIRD_PARTY_LICENSES "$contents/Resources"
sed "s/@VERSION@/$VERSION/" "$here/Info.plist" >"$contents/Info.plist"
codesign --force --deep --sign - "$stage/exo.app" # Without any signature, macOS calls it damaged.
rm -f "$archive"
(cd "$stage" && zip -qrX "$archive" exo.app)

sum=$(cd "$out" && shasum -a 256 "${archive##*/}" | tee -a SHA256SUMS)
cask=$(<"$here/cask.rb")
cask=${cask/@VERSION@/$VERSION} cask=${cask/@SHA256@/${sum%% *}}
echo "${cask%%@URL@*}${RELEASE_URL:-file://$out}${cask#*@URL@}" >"$out/exo-app.rb"
