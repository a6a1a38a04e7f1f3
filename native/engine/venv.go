package engine

import (
	"context"
	_ "embed" // For the requirements.
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"exo/core/wire"
	"exo/native/internal/nvidia"
)

const venvPython = "bin/python"

// requirements/lock.sh writes these.
var (
	//go:embed requirements/runner.txt
	runnerRequirements string
	//go:embed requirements/cpu.txt
	cpuRequirements string
	//go:embed requirements/cuda12.txt
	cuda12Requirements string
	//go:embed requirements/cuda13.txt
	cuda13Requirements string
)

// requirements lists every package to install, with its hashes.
func requirements(backend wire.Backend) string {
	switch {
	case backend == wire.Metal:
		return runnerRequirements
	case backend == wire.CPU:
		return runnerRequirements + cpuRequirements
	case nvidia.CUDAVersion() == 13:
		return runnerRequirements + cuda13Requirements
	default:
		return runnerRequirements + cuda12Requirements
	}
}

func environmentKey(backend wire.Backend) string {
	return key(requirements(backend), runtime.GOOS, runtime.GOARCH, os.Getenv(pythonVariable))
}

// install fills the empty folder of the virtual environment.
func (e *Engine) install(ctx context.Context) error {
	base, err := e.choosePython(ctx)
	if err != nil {
		return err
	}
	if err := base.checkSystem(); err != nil {
		return err
	}

	paths := e.paths()
	e.Log.Info("installing MLX, once; this can take a few minutes", "python", base.Path, "dir", paths.venv)
	if _, err := run(ctx, exec.Command(base.Path, "-I", "-m", "venv", paths.venv)); err != nil {
		return fmt.Errorf("create a virtual environment with %s: %w", base.Path, err)
	}
	list := filepath.Join(paths.venv, "requirements.txt")
	if err := os.WriteFile(list, []byte(requirements(e.Backend)), 0o644); err != nil {
		return err
	}
	// pip would byte-compile thousands of modules that no runner imports.
	pip := exec.Command(paths.interpreter, "-I", "-m", "pip", "install", "--requirement", list,
		"--require-hashes", "--only-binary", ":all:", "--no-deps", "--no-compile", "--no-user",
		"--no-input", "--quiet", "--disable-pip-version-check")
	pip.Env = slices.DeleteFunc(os.Environ(), divertsPip)
	if _, err := run(ctx, pip); err != nil {
		return fmt.Errorf("install MLX (check the network, pip's settings and the room in %s): %w", e.Dir, err)
	}

	e.Log.Info("checking that MLX loads")
	if _, err := run(ctx, exec.Command(paths.interpreter, "-I", "-c", "import mlx_lm")); err != nil {
		return fmt.Errorf("MLX was installed but does not load: %w", err)
	}
	return nil
}

// divertsPip reports whether a variable would change what pip installs, or where to.
// Those that say where packages come from, such as an index or a proxy, are the user's to set.
func divertsPip(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains([]string{
		"PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "PIP_DRY_RUN",
		"PIP_REQUIREMENT", "PIP_CONSTRAINT", "PIP_EDITABLE", "PIP_GROUP",
		"PIP_PLATFORM", "PIP_PYTHON_VERSION", "PIP_IMPLEMENTATION", "PIP_ABI",
	}, name)
}
