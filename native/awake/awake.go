// Package awake inhibits the machine's idle sleep.
package awake

import (
	"context"
	"log/slog"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"exo/native/internal/tether"
)

// A Keeper runs caffeinate or systemd-inhibit, which prevent sleep while they run.
type Keeper struct {
	command []string
	// linger keeps the inhibitor between short requests, so that each does not start a process.
	linger time.Duration
	log    *slog.Logger

	wanted  atomic.Bool
	changed chan struct{}
}

// New returns a keeper. It starts no process until Run.
func New(log *slog.Logger) *Keeper {
	command := []string{"systemd-inhibit", "--what=idle:sleep", "--who=exo", "--why=A model is at work", "sleep", "infinity"}
	if runtime.GOOS == "darwin" {
		command = []string{"caffeinate", "-i"}
	}
	return &Keeper{command: command, linger: 30 * time.Second, log: log, changed: make(chan struct{}, 1)}
}

// Set says whether the machine is to stay awake. It never blocks.
func (k *Keeper) Set(on bool) {
	k.wanted.Store(on)
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// Run applies Set until the context ends. It does nothing if the inhibitor is not installed.
func (k *Keeper) Run(ctx context.Context) {
	if _, err := exec.LookPath(k.command[0]); err != nil {
		return
	}
	for level := slog.LevelWarn; ; {
		select {
		case <-ctx.Done():
			return
		case <-k.changed:
		}
		if !k.wanted.Load() {
			continue
		}
		if err := k.inhibit(ctx); err != nil {
			k.log.Log(ctx, level, "cannot keep this machine awake", "program", k.command[0], "error", err)
			level = slog.LevelDebug
		}
	}
}

// inhibit runs the inhibitor until the machine may sleep again. It does not restart one that fails.
func (k *Keeper) inhibit(ctx context.Context) error {
	process, err := tether.Start(exec.Command(k.command[0], k.command[1:]...))
	if err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		err = process.Wait()
	}()
	k.awaitIdle(ctx)
	select {
	case <-exited:
		return err
	default:
		process.Kill()
		<-exited
		return nil
	}
}

func (k *Keeper) awaitIdle(ctx context.Context) {
	for {
		var idle <-chan time.Time
		if !k.wanted.Load() {
			idle = time.After(k.linger)
		}
		select {
		case <-k.changed:
		case <-idle:
			return
		case <-ctx.Done():
			return
		}
	}
}
