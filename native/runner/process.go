package runner

import (
	"errors"
	"os"
	"os/exec"

	"exo/native/internal/tether"
)

// A process is a runner's Python, before or after it has been told what to run.
type process struct {
	*tether.Process
	// Our ends of its pipes. Standard output shares the last with standard error.
	orders, reports, stderr *os.File
	// parcels is a socket, on which caches go both ways.
	parcels *os.File

	// status is set before exited closes.
	exited chan struct{}
	status string
}

// spawn starts a process that reads orders from descriptor 3 and writes reports to 4. 5 is for parcels.
// Libraries print to standard output, so that cannot carry a protocol.
func spawn(cmd *exec.Cmd) (*process, error) {
	theirOrders, orders, ordersErr := os.Pipe()
	reports, theirReports, reportsErr := os.Pipe()
	stderr, theirStderr, stderrErr := os.Pipe()
	parcels, theirParcels, parcelsErr := socketPair()
	defer closeAll(theirOrders, theirReports, theirStderr, theirParcels)

	p := &process{orders: orders, reports: reports, stderr: stderr, parcels: parcels, exited: make(chan struct{})}
	err := errors.Join(ordersErr, reportsErr, stderrErr, parcelsErr)
	if err == nil {
		cmd.Stdout, cmd.Stderr = theirStderr, theirStderr
		cmd.ExtraFiles = []*os.File{theirOrders, theirReports, theirParcels}
		p.Process, err = tether.Start(cmd)
	}
	if err != nil {
		closeAll(orders, reports, stderr, parcels)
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
	closeAll(p.orders, p.reports, p.stderr, p.parcels)
}

func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close()
	}
}
