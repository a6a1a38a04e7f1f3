package engine

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"exo/native/internal/once"
	"exo/native/python"
)

// ExaminePython reports which Python runners would use, or why there is none and how to fix that. It
// installs nothing. The path is empty if uv has yet to fetch that Python. With both a path and an error,
// only MLX cannot run.
func (e *Engine) ExaminePython(ctx context.Context) (path, summary string, err error) {
	if paths := e.paths(); e.Installed() {
		found, err := probe(ctx, paths.interpreter)
		if err != nil {
			return "", "", fmt.Errorf("%w: delete %s, and exo builds it again", err, paths.venv)
		}
		return paths.interpreter, fmt.Sprintf("Python %s, with MLX installed in %s", found.Version, e.Dir), nil
	}
	found, suffices, err := findPython(ctx, e.usesKernels())
	if !suffices {
		return "", "Python " + prebuiltPython + " and MLX will be fetched on first use", ctx.Err()
	}
	if err != nil {
		return "", "", err
	}
	return found.Path, fmt.Sprintf("Python %s at %s; MLX will be installed on first use", found.Version, found.Path), found.checkSystem()
}

// toolchainProbe is appended to exo_kernels/toolchain.py, and calls its functions.
const toolchainProbe = `
try:
    python_headers()
    print(find_compiler())
except UnavailableError as error:
    sys.exit(str(error))
`

// ExamineKernels says where a Python would get the CPU kernels from, or what is missing.
func (e *Engine) ExamineKernels(ctx context.Context, pythonPath string) (string, error) {
	if !e.usesKernels() {
		return "not needed for MLX, as this node uses no CPU kernels", nil
	}
	if found, err := probe(ctx, pythonPath); err == nil && found.hasPrebuiltKernels() {
		return "not needed for MLX, as the CPU kernels come built", nil
	}
	source, unread := python.Sources.ReadFile("exo_kernels/toolchain.py")
	name, err := run(ctx, exec.Command(pythonPath, "-I", "-c", string(source)+toolchainProbe))
	return strings.TrimSpace(string(name)) + " can build the CPU kernels", errors.Join(unread, err)
}

const llamaProbe = `
try:
    find_compiler()
except BuildError as error:
    sys.exit(str(error))
`

// ExamineLlama reports whether llama.cpp has been built, or else why it could not be. It installs nothing.
func (e *Engine) ExamineLlama(ctx context.Context, pythonPath string) (built bool, err error) {
	if once.Complete(e.paths().sources, "exo_runner") {
		if path, _ := e.cachedLibrary(ctx); path != "" {
			return true, nil
		}
	}
	source, unread := python.Sources.ReadFile("exo_llama/toolchain.py")
	_, err = run(ctx, exec.Command(pythonPath, "-I", "-c", string(source)+llamaProbe))
	if err != nil && prebuilt != "" && ctx.Err() == nil {
		return true, nil
	}
	return false, errors.Join(unread, err)
}
