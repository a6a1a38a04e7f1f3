name: Release

# A tag builds everything and drafts its release. Other runs only keep the files.
on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [cmd/exo-app/**, cmd/release/**, .github/workflows/release.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, platforms: linux/amd64 linux/arm64 }
          - { runner: macos-15, platforms: darwin/arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
      - if: runner.os == 'Linux'
        run: sudo apt-get update -qq && sudo apt-get install -qq -y g++-12 g++-12-aarch64-linux-gnu
      - run: cmd/release/build.sh dist
        env:
          PLATFORMS: ${{ matrix.platforms }}
          RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ runner.os }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
      - run: |
          cat -- */SHA256SUMS > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" -- */exo[_-]* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
