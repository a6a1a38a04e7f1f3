package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"time"
)

// pythonVersions are those for which every requirement has wheels, the preferred one first.
var pythonVersions = []string{"3.13", "3.12", "3.11", "3.14"}

const supportedPythons = "Python 3.11 to 3.14"

// An interpreter is the output of probeScript.
type interpreter struct {
	Path    string
	Version string
	// Standard is false for PyPy and for builds without the GIL.
	Standard bool
	Machine  string
	Venv     bool
	Headers  bool
	// Glibc and MacOS are the system's versions, empty where they do not apply.
	Glibc, MacOS string
}

// probeScript must parse in any Python 3, so that an old one can report its version.
const probeScript = `
import importlib.util, json, os, platform, sys, sysconfig
libc, libc_version = platform.libc_ver()
print(json.dumps({
    "Path": sys.executable,
    "Version": "%d.%d" % sys.version_info[:2],
    "Standard": sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED"),
    "Machine": platform.machine(),
    "Venv": all(importlib.util.find_spec(name) for name in ("venv", "ensurepip")),
    "Headers": os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")),
    "Glibc": libc_version if libc == "glibc" else "",
    "MacOS": platform.mac_ver()[0],
}))`

// probe runs a Python, which is the only way to tell one from a broken shim.
func probe(ctx context.Context, path string) (interpreter, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var found interpreter
	output, err := run(ctx, exec.Command(path, "-I", "-c", probeScript))
	if err == nil {
		err = json.Unmarshal(output, &found)
	}
	if err != nil {
		return found, fmt.Errorf("%s does not run: %w", path, err)
	}
	return found, nil
}

// supported reports whether MLX has wheels for this Python.
func (i interpreter) supported() bool {
	underRosetta := i.MacOS != "" && i.Machine != "arm64" && runtime.GOARCH == "arm64"
	return i.Standard && slices.Contains(pythonVersions, i.Version) && !underRosetta
}

// check says why this Python cannot be the base of the environment, if it cannot.
func (i interpreter) check() error {
	switch {
	case !i.supported():
		return fmt.Errorf("%s is Python %s on %s, and exo needs a standard, native build of %s",
			i.Path, i.Version, i.Machine, supportedPythons)
	case !i.Venv:
		return fmt.Errorf("%s cannot create virtual environments: run `apt install python%s-venv`", i.Path, i.Version)
	default:
		return nil
	}
}

// checkSystem explains what pip would only report as "no matching distribution".
func (i interpreter) checkSystem() error {
	const orCoordinate = ", or start this node with --no-worker"
	switch {
	case i.MacOS != "" && i.Machine != "arm64":
		return errors.New("MLX does not run on an Intel Mac: use one with Apple silicon" + orCoordinate)
	case i.MacOS != "" && olderThan(i.MacOS, 14, 0):
		return fmt.Errorf("MLX needs macOS 14 or newer, and this is %s: update macOS%s", i.MacOS, orCoordinate)
	case i.MacOS != "":
		return nil
	case i.Machine != "x86_64" && i.Machine != "aarch64":
		return fmt.Errorf("MLX does not run on %s: use an x86_64 or aarch64 system%s", i.Machine, orCoordinate)
	case olderThan(i.Glibc, 2, 35):
		return fmt.Errorf("MLX needs glibc 2.35 or newer, and this system has %s: "+
			"use Ubuntu 22.04, Debian 12 or newer, if only in a container%s", cmp.Or(i.Glibc, "none"), orCoordinate)
	default:
		return nil
	}
}

func olderThan(version string, major, minor int) bool {
	have := make([]int, 2)
	_, _ = fmt.Sscanf(version, "%d.%d", &have[0], &have[1]) // A missing part counts as zero.
	return slices.Compare(have, []int{major, minor}) < 0
}
