package runner

import (
	"errors"
	"os"
	"os/exec"

	"exo/native/internal/tether"
)

// A process is a runner's Python process, before or after its start command.
type process struct {
	*tether.Process
	// Our ends of its pipes. Standard output shares the last with standard error.
	commands, reports, stderr *os.File
	// kvChunks is a socket that carries KV chunks both ways.
	kvChunks *os.File

	// status is set before exited closes.
	exited chan struct{}
	status string
}

// spawn starts a process that reads commands from descriptor 3, writes reports to 4, and exchanges KV
// chunks on 5. Standard output cannot carry a protocol, because libraries print to it.
func spawn(cmd *exec.Cmd) (*process, error) {
	theirCommands, commands, commandsErr := os.Pipe()
	reports, theirReports, reportsErr := os.Pipe()
	stderr, theirStderr, stderrErr := os.Pipe()
	kvChunks, theirKVChunks, kvChunksErr := socketPair()
	defer closeAll(theirCommands, theirReports, theirStderr, theirKVChunks)

	p := &process{commands: commands, reports: reports, stderr: stderr, kvChunks: kvChunks, exited: make(chan struct{})}
	err := errors.Join(commandsErr, reportsErr, stderrErr, kvChunksErr)
	if err == nil {
		cmd.Stdout, cmd.Stderr = theirStderr, theirStderr
		cmd.ExtraFiles = []*os.File{theirCommands, theirReports, theirKVChunks}
		p.Process, err = tether.Start(cmd)
	}
	if err != nil {
		closeAll(commands, reports, stderr, kvChunks)
		return nil, err
	}
	go func() {
		defer close(p.exited)
		p.status = "exit status 0"
		if err := p.Wait(); err != nil {
			p.status = err.Error()
		}
	}()
	return p, nil
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// discard kills and reaps the process, and closes its pipes.
func (p *process) discard() {
	p.Kill()
	<-p.exited
	closeAll(p.commands, p.reports, p.stderr, p.kvChunks)
}

func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close()
	}
}
