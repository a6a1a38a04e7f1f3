// Package tether starts processes that cannot outlive this one, even if it dies of SIGKILL.
//
// A child cannot be trusted to notice: it may be stopped, or stuck in native code. So each shares
// a process group with a shell that waits on a pipe from us, and kills the group when the pipe
// closes. Unlike Linux's parent-death signal, this works on macOS and reaches grandchildren.
package tether

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// A Process is a running command and whatever it starts.
type Process struct {
	cmd        *exec.Cmd
	guard      *exec.Cmd
	guardStdin io.Closer
}

// Start starts cmd in a process group of its own. The caller must call Wait.
func Start(cmd *exec.Cmd) (*Process, error) {
	// The guard comes first, so that there is no moment at which cmd runs unguarded.
	// It ignores the hangup that the kernel sends to an orphaned group with a stopped member.
	guard := exec.Command("/bin/sh", "-c", "trap '' HUP; read -r _; kill -s KILL 0", "exo-tether")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	guardStdin, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start a guard process: %w", err)
	}

	p := &Process{cmd: cmd, guard: guard, guardStdin: guardStdin}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		p.reapGroup()
		return nil, err
	}
	return p, nil
}

// Pid returns the command's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Kill ends the command and its descendants. It does not wait, and is harmless once they are gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	_ = p.guardStdin.Close()
}

// Wait is [exec.Cmd.Wait], and also kills whatever the command left running.
func (p *Process) Wait() error {
	defer p.reapGroup()
	return p.cmd.Wait()
}

func (p *Process) reapGroup() {
	// Until the guard is reaped, no other group can have its id.
	_ = syscall.Kill(-p.guard.Process.Pid, syscall.SIGKILL)
	_ = p.guard.Wait()
}
