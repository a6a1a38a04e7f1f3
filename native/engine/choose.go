package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
)

const pythonVariable = "EXO_PYTHON"

var errNoPython = errors.New("exo needs " + supportedPythons + ", and none was found: " +
	"install one (`brew install python@3.13`, `apt install python3-venv python3-dev`), or set " + pythonVariable)

// choosePython returns the Python that the user named, or else an installed one, or else one from uv.
func (e *Engine) choosePython(ctx context.Context, forKernels bool) (interpreter, error) {
	installed, suffices, err := findPython(ctx, forKernels)
	if suffices || ctx.Err() != nil {
		return installed, cmp.Or(ctx.Err(), err)
	}
	fetched, uvErr := e.fetchPython(ctx)
	switch {
	case uvErr == nil:
		return fetched, nil
	case err != nil:
		return interpreter{}, fmt.Errorf("%w (none could be fetched: %w)", err, uvErr)
	}
	e.Log.Warn("cannot fetch a Python that suits the CPU kernels, so using "+installed.Path, "error", uvErr)
	return installed, ctx.Err()
}

// findPython installs nothing. Unless its result suffices, uv's Python would be better.
func findPython(ctx context.Context, forKernels bool) (_ interpreter, suffices bool, _ error) {
	if path := os.Getenv(pythonVariable); path != "" {
		named, err := probe(ctx, path)
		if err = cmp.Or(err, named.check()); err != nil {
			return interpreter{}, true, fmt.Errorf("%s: %w", pythonVariable, err)
		}
		return named, true, nil
	}
	installed, err := bestInstalled(ctx, searchDirs(), forKernels)
	return installed, err == nil && (!forKernels || installed.suitsKernels()), err
}

// bestInstalled returns the preferred usable Python. For the kernels, one without C headers is a last resort.
func bestInstalled(ctx context.Context, dirs []string, forKernels bool) (interpreter, error) {
	var candidates []string
	for _, version := range pythonVersions {
		candidates = append(candidates, executables(dirs, "python"+version)...)
	}
	candidates = append(candidates, executables(dirs, "python3")...)
	if runtime.GOOS == "darwin" { // Apple's is too old, and without the developer tools it opens a dialog.
		candidates = slices.DeleteFunc(candidates, func(path string) bool { return path == "/usr/bin/python3" })
	}

	best, problem := interpreter{}, errNoPython
	for _, path := range candidates {
		found, err := probe(ctx, path)
		switch {
		case ctx.Err() != nil:
			return interpreter{}, ctx.Err()
		case err != nil || !found.supported():
		case found.Venv && (!forKernels || found.suitsKernels()):
			return found, nil
		case problem != nil || (found.Venv && found.Headers && !best.Headers):
			best, problem = found, found.check()
		}
	}
	return best, problem
}

// searchDirs adds to PATH the folders that a service manager tends to leave out of it.
func searchDirs() []string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	if home, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(home, ".local/bin"))
	}
	if runtime.GOOS == "darwin" {
		dirs = append(dirs, "/opt/homebrew/bin", "/usr/local/bin")
	}
	return dirs
}

// executables returns every match, since the first may be a shim that hides one that works.
func executables(dirs []string, name string) []string {
	var found []string
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			found = append(found, path)
		}
	}
	return found
}
