package engine

import (
	"context"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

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
