# The Debian package. STAGE holds the files of an archive.
name: exo
version: ${VERSION}
arch: ${ARCH}
section: science
maintainer: The exo developers
license: Apache-2.0
description: |-
  Joins computers into one cluster that serves language and image models
  Each node builds its runner's Python environment when it first serves a model.
depends: [ca-certificates, libc6 (>= 2.35)]
# Without them exo needs uv for a Python, and is many times slower on a CPU.
recommends: [python3 (>= 3.11), python3-venv, python3-dev, g++]
contents:
  - {src: "${STAGE}/exo", dst: /usr/bin/exo, expand: true, file_info: {mode: 0755}}
  - {src: "${STAGE}/completions/exo.bash", dst: /usr/share/bash-completion/completions/exo, expand: true, file_info: {mode: 0644}}
  - {src: "${STAGE}/completions/exo.zsh", dst: /usr/share/zsh/vendor-completions/_exo, expand: true, file_info: {mode: 0644}}
  - {src: "${STAGE}/completions/exo.fish", dst: /usr/share/fish/vendor_completions.d/exo.fish, expand: true, file_info: {mode: 0644}}
  - {src: "${STAGE}/monitoring/*", dst: /usr/share/exo/monitoring/, expand: true, file_info: {mode: 0644}}
  - {src: "${STAGE}/LICENSE", dst: /usr/share/doc/exo/copyright, expand: true, file_info: {mode: 0644}}
  - {src: "${STAGE}/THIRD_PARTY_LICENSES", dst: /usr/share/doc/exo/, expand: true, file_info: {mode: 0644}}
  - {src: "${STAGE}/README.md", dst: /usr/share/doc/exo/, expand: true, file_info: {mode: 0644}}
  - {src: "${STAGE}/docs/*", dst: /usr/share/doc/exo/docs/, expand: true, file_info: {mode: 0644}}
