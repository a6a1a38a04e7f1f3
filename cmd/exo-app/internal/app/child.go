package app

import (
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// stopLimit allows for the minute that a node may take to hand its shards over.
	stopLimit = 90 * time.Second
	tailBytes = 4 << 10
)

// A child is a node that the app has started. A nil one never ran.
type child struct {
	cmd      *exec.Cmd
	exited   chan struct{}
	stopping sync.Once
	// These may be read once it has exited.
	stderr tail
	err    error
}

func start(exo string, onExit func()) *child {
	c := &child{cmd: exec.Command(exo, "run"), exited: make(chan struct{})}
	c.cmd.Stderr, c.cmd.WaitDelay = &c.stderr, time.Second
	// Otherwise Ctrl-C would reach it twice, and a second signal cuts its shutdown short.
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if c.err = c.cmd.Start(); c.err != nil {
		close(c.exited)
		return c
	}
	go func() {
		c.err = c.cmd.Wait()
		close(c.exited)
		onExit()
	}()
	return c
}

func (c *child) running() bool {
	if c == nil {
		return false
	}
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

// failure says why the node has exited. It is empty while it runs, and after a clean exit.
func (c *child) failure() string {
	if c == nil || c.running() || c.err == nil || (c.cmd.ProcessState != nil && c.cmd.ProcessState.Success()) {
		return ""
	}
	text := "\n" + string(c.stderr)
	if at := strings.LastIndex(text, "\nexo: "); at >= 0 {
		reason, _, _ := strings.Cut(text[at+len("\nexo: "):], "\n")
		return reason
	}
	return "It ended (" + c.err.Error() + ")."
}

func (c *child) stop() {
	c.stopping.Do(func() { _ = c.cmd.Process.Signal(syscall.SIGTERM) }) // It fails only if the node has gone.
	select {
	case <-c.exited:
	case <-time.After(stopLimit):
		_ = c.cmd.Process.Kill()
		<-c.exited
	}
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(text []byte) (int, error) {
	*t = append(*t, text...)
	*t = (*t)[max(len(*t)-tailBytes, 0):]
	return len(text), nil
}
