name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  linux:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: ${{ matrix.minutes }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: check, argument: "", minutes: 45 }
          - { name: test-all, argument: all, minutes: 180 }
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade test builds the previous release.
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/exo
          key: exo-linux-${{ matrix.name }}-${{ hashFiles('native/engine/requirements/*.txt') }}
      # Network namespaces need root. The caches stay in the runner's home, where they are saved.
      - run: sudo env "PATH=$PATH" "HOME=$HOME" .ci/run ${{ matrix.argument }}
      - if: always()
        run: sudo chown -R "$USER" ~/.cache ~/go

  apple-silicon:
    runs-on: macos-15
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: ~/Library/Caches/exo
          key: exo-macos-${{ hashFiles('native/engine/requirements/*.txt') }}
      - run: go test -timeout 1h ./...
