package engine

import (
	"context"
	"encoding/json"
	"path/filepath"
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
