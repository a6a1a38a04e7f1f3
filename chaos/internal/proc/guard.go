package proc

import (
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"syscall"
)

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
