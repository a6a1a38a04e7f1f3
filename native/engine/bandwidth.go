package engine

import (
	"context"
	"strconv"
	"strings"
	"time"

	"exo/native/internal/once"
)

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
