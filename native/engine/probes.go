package engine

import (
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"exo/native/internal/once"
)

// preflightLimit is generous: the check normally takes a few seconds.
const preflightLimit = 2 * time.Minute

// Installed reports whether the text environment has been built.
func (e *Engine) Installed() bool { return once.Complete(e.paths().venv, venvPython) }

// Preflight loads a model's configuration, tokenizer and chat template, without its weights. It returns why
// no runner could start, or "". An error means that the check itself failed.
func (e *Engine) Preflight(ctx context.Context, dir string) (problem string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if err := e.prepareEnvironment(ctx, func() {}); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, preflightLimit)
	defer cancel()
	output, err := run(ctx, e.module("exo_runner.engines.mlx.preflight", dir))
	if err == nil {
		err = json.Unmarshal(output, &problem)
	}
	return strings.ToValidUTF8(problem, "?"), err
}

const bandwidthLimit = time.Minute

// Bandwidth returns MLX's memory bandwidth on the engine's device, in bytes per second. It builds no
// engine, and returns zero until there is one.
func (e *Engine) Bandwidth(ctx context.Context) (int64, error) {
	if !e.Installed() || !once.Complete(e.paths().sources, "exo_runner") {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, bandwidthLimit)
	defer cancel()
	output, err := run(ctx, e.module("exo_runner.engines.mlx.bandwidth", e.device()))
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(string(output)), 10, 64)
}

const workingSetLimit = 10 * time.Second

// WorkingSet returns Metal's recommended working set size, or zero on failure or before the engine is
// built.
func (e *Engine) WorkingSet(ctx context.Context) int64 {
	if !e.Installed() {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, workingSetLimit)
	defer cancel()
	const script = `import mlx.core as mx; print(mx.device_info()["max_recommended_working_set_size"])`
	output, _ := run(ctx, exec.Command(e.paths().interpreter, "-I", "-c", script))
	bytes, _ := strconv.ParseInt(strings.TrimSpace(string(output)), 10, 64)
	return bytes
}
