// Package tool runs system programs with timeouts, since any of them may hang.
package tool

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"exo/native/internal/tether"
)

const runLimit = 10 * time.Second

var errExited = errors.New("it exited")

// Run returns what a program prints.
func Run(ctx context.Context, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return string(output), nil
}

// A Feed is a program that prints a line at intervals.
type Feed struct {
	Command []string
	// OnLine parses a line. The program is restarted after Timeout without a line that OnLine accepts.
	OnLine  func(line string) error
	Timeout time.Duration
	// OnFailure is called once each time the program stops producing lines, with the reason.
	OnFailure func(error)
}

// Follow keeps the program running until the context ends.
func (f Feed) Follow(ctx context.Context) {
	shortest, longest := f.Timeout/30, f.Timeout*10
	for pause := time.Duration(0); ; {
		worked, err := f.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if worked || pause == 0 {
			f.OnFailure(fmt.Errorf("%s: %w", f.Command[0], err))
			pause = shortest
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
			pause = min(2*pause, longest)
		}
	}
}

func (f Feed) follow(ctx context.Context) (worked bool, why error) {
	output, theirs, err := os.Pipe()
	if err != nil {
		return false, err
	}
	defer func() { _ = output.Close() }()
	cmd := exec.Command(f.Command[0], f.Command[1:]...)
	cmd.Stdout = theirs
	process, err := tether.Start(cmd)
	_ = theirs.Close()
	if err != nil {
		return false, err
	}
	stop := func() {
		process.Kill()
		_ = output.Close()
	}
	defer context.AfterFunc(ctx, stop)()
	silence := time.AfterFunc(f.Timeout, stop)

	var unreadable error
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if unreadable = f.OnLine(lines.Text()); unreadable == nil {
			worked = true
			silence.Reset(f.Timeout)
		}
	}
	silent := !silence.Stop()
	stop()
	go func() { _ = process.Wait() }() // A process stuck in a driver survives even SIGKILL.
	switch {
	case unreadable != nil:
		return worked, unreadable
	case silent:
		return worked, fmt.Errorf("it was silent for %s", f.Timeout)
	}
	return worked, errExited
}
