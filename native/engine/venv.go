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

	"exo/core/cluster"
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
	//go:embed requirements/vision.txt
	visionRequirements string
	//go:embed requirements/speech.txt
	speechRequirements string
	//go:embed requirements/images.txt
	imageRequirements string
	//go:embed requirements/llama.txt
	llamaRequirements string
	//go:embed requirements/parsers.txt
	parserRequirements string
)

// requirements lists every package to install, with its hashes.
func requirements(backend cluster.Backend) string {
	return runnerRequirements + deviceRequirements(backend)
}

// deviceRequirements lists what MLX needs in order to compute on a backend.
func deviceRequirements(backend cluster.Backend) string {
	switch {
	case backend == cluster.Metal:
		return ""
	case backend == cluster.CPU:
		return cpuRequirements
	case nvidia.CUDAVersion() == 13:
		return cuda13Requirements
	default:
		return cuda12Requirements
	}
}

func environmentKey(requirements string) string {
	return key(requirements, runtime.GOOS, runtime.GOARCH, os.Getenv(pythonVariable))
}

// install fills the empty folder of the runner's virtual environment.
func (e *Engine) install(ctx context.Context) error {
	if err := e.create(ctx, environment{what: "MLX"}, e.paths().venv, requirements(e.Backend)); err != nil {
		return err
	}
	return e.checkImport(ctx, "MLX", e.paths().venv, "mlx_lm")
}

// create makes a virtual environment that stands alone, and installs packages in it.
func (e *Engine) create(ctx context.Context, env environment, venv, requirements string) error {
	base, err := e.choosePython(ctx, env.runtime == "" && e.usesKernels())
	if err == nil && !env.withoutMLX {
		err = base.checkSystem()
	}
	if err != nil {
		return err
	}
	return e.createWith(ctx, base.Path, env.what, venv, requirements)
}

func (e *Engine) createWith(ctx context.Context, python, what, venv, requirements string) error {
	e.Log.Info("installing "+what+", once; this can take a few minutes", "python", python, "dir", venv)
	if _, err := run(ctx, exec.Command(python, "-I", "-m", "venv", venv)); err != nil {
		return fmt.Errorf("create a virtual environment with %s: %w", python, err)
	}
	list := filepath.Join(venv, "requirements.txt")
	if err := os.WriteFile(list, []byte(requirements), 0o644); err != nil {
		return err
	}
	// pip would byte-compile thousands of modules that no runner imports.
	pip := exec.Command(filepath.Join(venv, venvPython), "-I", "-m", "pip", "install", "--requirement", list,
		"--require-hashes", "--only-binary", ":all:", "--no-deps", "--no-compile", "--no-user",
		"--no-input", "--quiet", "--disable-pip-version-check")
	pip.Env = slices.DeleteFunc(os.Environ(), overridesPip)
	if _, err := run(ctx, pip); err != nil {
		return fmt.Errorf("install %s (check the network, pip's settings and the room in %s): %w", what, e.Dir, err)
	}
	return nil
}

func (e *Engine) checkImport(ctx context.Context, what, venv, module string) error {
	e.Log.Info("checking that " + what + " loads")
	if _, err := run(ctx, exec.Command(filepath.Join(venv, venvPython), "-I", "-c", "import "+module)); err != nil {
		return fmt.Errorf("%s was installed but does not load: %w", what, err)
	}
	return nil
}

// overridesPip reports whether a variable would change what pip installs, or where to.
// Those that say where packages come from, such as an index or a proxy, are the user's to set.
func overridesPip(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains([]string{
		"PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "PIP_DRY_RUN",
		"PIP_REQUIREMENT", "PIP_CONSTRAINT", "PIP_EDITABLE", "PIP_GROUP",
		"PIP_PLATFORM", "PIP_PYTHON_VERSION", "PIP_IMPLEMENTATION", "PIP_ABI",
	}, name)
}
