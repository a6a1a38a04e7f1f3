# `just` lists these recipes, and docs/internals/testing.md describes them.

golangci := "go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0"
linters := cache_directory() / "exo" / "linters"
scripts := "../../chaos/bench/scripts ../../cmd/release"
client-tests := "../../chaos/sdk ../../chaos/agents ../../chaos/evaluation"

# The APIs, the dashboard, the command line, Prometheus, invitations on a LAN, encryption and recovery.
smoke-tests := "TestVendorsSDKs TestDashboardLaunchesChatsAndExplainsAKilledRunner TestFromTwoNodesToAChatByTheCommandLine TestPrometheusHasDataForEveryPanelAndRule TestFreshNodesShareNothingUntilOneIsInvited TestACaptureOfASplitShowsNothing TestFaultsLeakNoGoroutineOrFile"

_list:
    @"{{ just_executable() }}" --list --unsorted

# Build bin/exo and bin/exo-app
build:
    go build -o bin/ ./cmd/exo ./cmd/exo-app

# Build the archives, packages and container image into dist
release out="dist" $PLATFORMS="linux/amd64 linux/arm64 darwin/arm64":
    cmd/release/build.sh "{{ out }}"

# Run the tests that need no root
test:
    go test -timeout 1h ./...

# Run the tests that need no model or engine
test-short:
    go test -short ./...

# Call real clusters through the vendors' SDKs, and with 256 streams at once
clients:
    go test -tags clients ./chaos -v -timeout 30m -run 'SDKs|256|HalfWritten'

# Run coding agents, lm-eval, LangChain and sentence-transformers against real clusters (Linux, as root)
stack:
    go test -tags clients ./chaos -v -timeout 60m -run 'Agents|LMEval|LangChain|SentenceTransformers|Transcri|Ranking|AnAdapter|DiskCache|QuantizedCopy'

# Run the SDK tests, real models in splits, and one trial of each fault on llama.cpp (Linux, as root)
gguf $EXO_TEST_FORMAT="gguf":
    go test -tags root,clients ./chaos -v -timeout 60m -run 'SDKs|256|HalfWritten|GGUF|Vulkan|TestFaults$'

# Use real clusters through the dashboard in Chromium, and through the command line
interfaces:
    go test -tags clients ./chaos -v -timeout 30m -run 'Dashboard|CommandLine|ChatDownloads'

# Drive the app's menu over a private D-Bus, with a real panel under Xvfb (Linux, as root)
app:
    go test -tags root,clients ./chaos -v -timeout 30m -run '^TestApp'

# Check images in prompts, image generation, and prefill on a linked instance
engines:
    go test -tags clients ./chaos ./native/python/... -v -timeout 30m -run 'Vision|SmolVLM|ImageModels|AnotherSplit'

# Check the metrics with Prometheus, traces, and the packages
operations:
    go test -tags clients ./chaos -v -timeout 60m -run 'Prometheus|Traces|Packages'

# Install the Debian package on a bare system, and time its first answer (x86-64 Linux, as root)
bare-install:
    go test -tags root,clients ./chaos -v -count 1 -timeout 60m -run BareDebian

# Make one real end-to-end pass of each surface (Linux, as root)
smoke:
    #!/bin/sh
    set -e
    for name in {{ smoke-tests }}; do
        git grep -q "^func $name(" chaos || { echo "there is no test $name" >&2; exit 1; }
    done
    go test -tags root,clients -timeout 30m -run "^($(echo {{ smoke-tests }} | tr ' ' '|'))\$" ./chaos

# Run every check, the slow ones too (x86-64 Linux, as root)
test-all: test lint race _tagged cross cross-kernels (soak "600") mutants (endure "1m")

# Only the tests that build tags add, since the tags would make Go run the others again.
_tagged:
    #!/bin/sh
    set -e
    files=$(git grep --untracked -lE '^//go:build (root|clients)' -- '*_test.go')
    names=$(sed -nE 's/^func (Test[A-Za-z0-9]+).*/\1/p' $files | paste -sd '|' -)
    go test -tags root,clients -timeout 90m -run "^($names)\$" $(dirname $files | sort -u | sed 's|^|./|')

# Run the adapters' tests under the race detector
race:
    go test -race ./transport/... ./storage/... ./native/runner/... ./native/internal/... ./http/... ./cmd/...

# Lint the Go, Python, JavaScript and C++, and check the types of the Python and JavaScript source
lint: _lint-python _lint-dashboard
    go mod tidy -diff
    {{ golangci }} run ./...
    git ls-files -z '*.cpp' '*.h' | xargs -0 "{{ linters }}/bin/clang-format" --dry-run --Werror

[working-directory('native/python')]
_lint-python: _linters
    "{{ linters }}/bin/ruff" check --config pyproject.toml . {{ scripts }}
    "{{ linters }}/bin/ruff" check --config pyproject.toml --ignore ANN {{ client-tests }}
    "{{ linters }}/bin/ruff" format --check --config pyproject.toml . {{ scripts }} {{ client-tests }}
    "{{ linters }}/bin/mypy" exo_runner exo_kernels exo_llama {{ scripts }}

[working-directory('http/internal/dashboard')]
_lint-dashboard $DENO_NO_UPDATE_CHECK="1": _linters
    "{{ linters }}/bin/deno" lint
    "{{ linters }}/bin/deno" fmt --check
    "{{ linters }}/bin/deno" check assets/main.js assets/failover-worker.js

[working-directory('native/engine/requirements')]
_linters:
    test -x "{{ linters }}/bin/pip" || python3 -m venv "{{ linters }}"
    "{{ linters }}/bin/pip" install --quiet --require-hashes -r runner.txt -r cpu.txt -r llama.txt -r lint.txt

# Check that everything, tests included, builds for the other platforms
cross:
    for platform in darwin/arm64 linux/arm64; do \
        export CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/}; \
        go build -o /dev/null ./cmd/exo && go vet ./... || exit 1; \
    done

# Check the CPU kernels of every instruction set, emulating those that are missing (x86-64 Linux)
[working-directory('native/python')]
cross-kernels:
    PYTHONPATH=. python3 tests/kernels/standalone/run.py

# Search the simulator at random, half of the seeds on each of two cores
soak seeds="10000" first="1":
    #!/bin/sh
    half=$(({{ seeds }} / 2))
    search() { go test ./sim -count 1 -timeout 0 -run RandomSearch -seed "$1" -seeds "$2"; }
    search {{ first }} $half & other=$!
    search $(({{ first }} + half)) $(({{ seeds }} - half)); status=$?
    wait $other && exit $status

# Plant faults in the core, and want the simulator to catch each
mutants *args:
    go run ./sim/mutants {{ args }}

# Fuzz every decoder, each for the given time
fuzz time="30s":
    #!/bin/sh
    set -e
    git grep -E '^func Fuzz' -- '*_test.go' | sed -E 's|/[^/]*:func (Fuzz[A-Za-z]*).*| \1|' | while read -r package target; do
        go test "./$package" -run '^$' -fuzz "^$target\$" -fuzztime {{ time }}
    done

# Break real nodes, and print the pauses that clients see (Linux, as root)
chaos trials="10":
    go test -tags root ./chaos -v -count 1 -timeout 60m -run Faults -trials {{ trials }}

# Serve through a mix of faults, and want memory, goroutines and open files to stay flat (Linux, as root)
endure time="20m":
    go test -tags root ./chaos -v -count 1 -timeout 0 -run Mixed -mixed {{ time }}

# Measure speed and memory against their targets, and with -llama DIR against llama.cpp
bench *args:
    go run ./chaos/bench {{ args }}
