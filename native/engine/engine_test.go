package engine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"exo/core/cluster"
)

// The tests of native/python and native/runner exercise the real build. Here, shell scripts fake the
// Pythons that a machine might have.

func goodPython() interpreter {
	return interpreter{Version: "3.12", Standard: true, Machine: "x86_64", Venv: true, Headers: true, Glibc: "2.36"}
}

func writeScript(t *testing.T, path, body string) {
	t.Helper()
	if err := os.WriteFile(path, []byte("#!/bin/sh\nPATH=/usr/bin:/bin\n"+body), 0o755); err != nil {
		t.Fatal(err)
	}
}

// fakePython answers the probe, makes itself a venv's Python, and runs rest for anything else.
func fakePython(t *testing.T, dir, name string, change func(*interpreter), rest string) string {
	t.Helper()
	facts := goodPython()
	facts.Path = filepath.Join(dir, name)
	if change != nil {
		change(&facts)
	}
	answer, _ := json.Marshal(facts)
	writeScript(t, facts.Path, fmt.Sprintf(`case "$3" in
		*json*) echo '%s' ;;
		venv) mkdir "$4/bin" && ln -s "$0" "$4/bin/python" ;;
		*) %s ;;
	esac`, answer, rest))
	return facts.Path
}

func newEngine(t *testing.T, python string) (*Engine, *bytes.Buffer) {
	t.Setenv(pythonVariable, python)
	t.Setenv("EXO_CPU_KERNELS", "")
	var log bytes.Buffer
	return New(Config{Dir: t.TempDir(), Backend: cluster.CPU, Log: slog.New(slog.NewTextHandler(&log, nil))}), &log
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestMissingPrerequisiteNamesItsFix(t *testing.T) {
	for fix, change := range map[string]func(*interpreter){
		"3.11 to 3.14":                func(i *interpreter) { i.Version = "3.9" },
		"apt install python3.12-venv": func(i *interpreter) { i.Venv = false },
		"has 2.31: use Ubuntu 22.04":  func(i *interpreter) { i.Glibc = "2.31" },
		"has none":                    func(i *interpreter) { i.Glibc = "" },
		"update macOS":                func(i *interpreter) { i.MacOS, i.Machine = "13.6.1", "arm64" },
	} {
		e, _ := newEngine(t, fakePython(t, t.TempDir(), "python", change, ":"))
		wantError(t, e.Prepare(t.Context()), fix)
	}
}

func TestSearchSkipsUnsuitablePythons(t *testing.T) {
	shims, system := t.TempDir(), t.TempDir()
	search := func(wantHeaders bool) (string, error) {
		found, err := bestInstalled(t.Context(), []string{shims, system}, wantHeaders)
		return found.Path, err
	}
	want := func(wantHeaders bool, path string) {
		t.Helper()
		if got, err := search(wantHeaders); got != path || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, path)
		}
	}

	writeScript(t, filepath.Join(shims, "python3.12"), "echo 'pyenv: command not found' >&2; exit 127")
	fakePython(t, system, "python3", func(i *interpreter) { i.Version = "3.9" }, ":")
	_, err := search(true)
	wantError(t, err, "none was found")

	fakePython(t, system, "python3.13", func(i *interpreter) { i.Venv = false }, ":")
	_, err = search(true)
	wantError(t, err, "-venv")

	headless := fakePython(t, system, "python3.12", func(i *interpreter) { i.Headers = false }, ":")
	want(true, headless)
	want(true, fakePython(t, system, "python3.11", nil, ":"))
	want(false, headless)
}

func TestFailedInstallIsRepeatedAndAWholeOneIsNot(t *testing.T) {
	tools := t.TempDir()
	const pipFails = `[ "$3" != pip ] || { echo 'no route to host' >&2; exit 1; }`
	e, _ := newEngine(t, fakePython(t, tools, "python", nil, pipFails))
	wantError(t, e.Prepare(t.Context()), "no route to host")
	wantError(t, e.Prepare(t.Context()), "no route to host")

	for _, behaviour := range []string{":", pipFails} {
		fakePython(t, tools, "python", nil, behaviour)
		if err := e.Prepare(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := os.Stat(filepath.Join(e.Command().Dir, "exo_runner", "__main__.py")); err != nil {
		t.Error(err)
	}
}

func TestPipKeepsTheUsersIndexButNotTheirDestination(t *testing.T) {
	t.Setenv("PIP_FIND_LINKS", "wheels")
	t.Setenv("PIP_TARGET", "elsewhere")
	t.Setenv("PIP_CONSTRAINT", "theirs.txt")
	const showSettings = `echo "pip saw <$PIP_FIND_LINKS$PIP_TARGET$PIP_CONSTRAINT>" >&2; exit 1`
	e, _ := newEngine(t, fakePython(t, t.TempDir(), "python", nil, showSettings))
	wantError(t, e.Prepare(t.Context()), "pip saw <wheels>")
}

func TestNodeWithoutKernelsServesAndSaysWhyItIsSlow(t *testing.T) {
	const noCompiler = `[ "$3" != exo_kernels ] || { echo 'install g++' >&2; exit 1; }`
	e, log := newEngine(t, fakePython(t, t.TempDir(), "python", nil, noCompiler))
	if err := e.Prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(log.String(), "SLOW") || !strings.Contains(log.String(), "install g++") {
		t.Errorf("log: %s", log)
	}
}

func TestKernelsCanBeSwitchedOff(t *testing.T) {
	e, _ := newEngine(t, "")
	for setting, want := range map[string]bool{"": true, "off": false} {
		t.Setenv("EXO_CPU_KERNELS", setting)
		if args := e.Command().Args; slices.Contains(args, "--kernel-cache") != want {
			t.Errorf("EXO_CPU_KERNELS=%s: %v", setting, args)
		}
	}
}

func TestRequirementsArePinnedAndHashedAndNameNoIndex(t *testing.T) {
	paths, _ := filepath.Glob("requirements/*.txt")
	if len(paths) == 0 {
		t.Fatal("no requirements")
	}
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		for line := range strings.Lines(strings.ReplaceAll(string(text), "\\\n", "")) {
			if !strings.Contains(line, "==") || !strings.Contains(line, "--hash=sha256:") || strings.Contains(line, "://") {
				t.Errorf("%s: %s", path, line)
			}
		}
	}
}

func TestOnlyProvenSplitsAreLeft(t *testing.T) {
	for family, want := range map[string][2]bool{"llama": {true, true}, "phi3": {true, false}, "qwen": {}, "tensor": {}, "": {}} {
		card := WithProvenSplits(cluster.Card{Family: family, Cuts: []int{1}, Dimensions: []cluster.Dimension{{Size: 4, Group: 1}}})
		if got := [2]bool{card.Cuts != nil, card.Dimensions != nil}; got != want || card.SupportsTensor != want[1] {
			t.Errorf("%q: %+v", family, card)
		}
	}
	if WithProvenSplits(cluster.Card{Family: "llama", Dimensions: []cluster.Dimension{{Size: 3, Group: 1}, {Size: 4, Group: 1}}}).SupportsTensor {
		t.Error("a model that no number of ranks divides claims a tensor split")
	}
}

func TestBandwidthIsWhatTheScriptPrintsForTheDevice(t *testing.T) {
	const script = `case "$3 $4" in *.bandwidth\ cpu) echo 12345678901 ;; *.bandwidth\ gpu) echo 900000000000 ;; esac`
	for backend, want := range map[cluster.Backend]int64{cluster.CPU: 12345678901, cluster.Metal: 900000000000} {
		e, _ := newEngine(t, fakePython(t, t.TempDir(), "python", nil, script))
		e = New(Config{Dir: e.Dir, Backend: backend, Log: e.Log})
		if got, err := e.Bandwidth(t.Context()); got != 0 || err != nil {
			t.Errorf("%s, before there is an engine: got %d, %v", backend, got, err)
		}
		if err := e.Prepare(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got, err := e.Bandwidth(t.Context()); got != want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", backend, got, err, want)
		}
	}
}
