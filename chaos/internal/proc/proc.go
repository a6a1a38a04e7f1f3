// Package proc starts processes that cannot outlive this one, and observes what they start in turn.
package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// A Process is a child of this one. It is safe for concurrent use.
type Process struct {
	cmd    *exec.Cmd
	output transcript
	exited chan struct{}
}

// Start runs cmd and keeps all that it prints.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	dismiss, err := Guard(p.Pid())
	if err != nil {
		p.Signal(os.Kill)
		_ = cmd.Wait()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ExitCode reports it.
		dismiss()
		close(p.exited)
	}()
	return p, nil
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns standard output and standard error so far.
func (p *Process) Output() string { return p.output.String() }

// Signal is harmless once the process has exited.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Exited reports whether the process has ended and its output is complete.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ExitCode waits for the process, and returns -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(text)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// Guard has pid killed if this process dies first, as a test binary does on a timeout, with no
// cleanup. Call dismiss as soon as pid has gone, since the system may give the id to another.
//
// The guard is a shell that reads from a pipe: a line dismisses it, and the end of the file means
// that we are dead. It kills pid alone, so whether pid's children follow is still exo's to prove.
func Guard(pid int) (dismiss func(), err error) {
	shell := exec.Command("/bin/sh", "-c", `read -r _ || kill -s KILL "$1"`, "chaos-guard", strconv.Itoa(pid))
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Out of the reach of Ctrl-C.
	pipe, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := shell.Start(); err != nil {
		return nil, fmt.Errorf("guard process %d: %w", pid, err)
	}
	return func() {
		_, _ = io.WriteString(pipe, "\n")
		_ = shell.Wait()
	}, nil
}
