package engine

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"strings"
	"time"

	"exo/native/internal/tether"
)

// errorLines is the number of trailing lines of standard error that go into an error.
const errorLines = 5

// run returns a command's standard output. The command is tethered, because one that outlived us
// would go on writing to a folder whose lock we no longer hold.
func run(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 5*time.Second
	process, err := tether.Start(cmd)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, process.Kill)()

	err = process.Wait()
	message := strings.TrimSpace(stderr.String())
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && message != "":
		lines := strings.Split(message, "\n")
		return nil, errors.New(strings.Join(lines[max(0, len(lines)-errorLines):], "\n"))
	default:
		return stdout.Bytes(), err
	}
}
