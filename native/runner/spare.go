package runner

import (
	"os/exec"
	"sync"
	"time"

	"exo/core/cluster"
)

// spareLinger is how long a spare is kept after the last runner has gone.
const spareLinger = time.Minute

// beatsBeforeSpare is how many heartbeats a runner sends, once ready, before a spare is started.
const beatsBeforeSpare = 3

// A pool hands out processes. While runners are in use it keeps one warm spare, which has already imported
// mlx-lm, so that a failed runner is replaced quickly. The spare has the environment of the runner that
// last became ready.
type pool struct {
	command func(cluster.Environment) *exec.Cmd
	linger  time.Duration

	mu          sync.Mutex
	spare       *process
	environment cluster.Environment // the spare's
	inUse       int
	expiry      *time.Timer
	closed      bool
}

// take returns the spare if it has the environment, or else a new process. On success, the caller must call
// release.
func (p *pool) take(environment cluster.Environment) (*process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.spare != nil && !p.spare.alive() {
		p.dropSpare()
	}
	taken := p.spare
	if taken != nil && p.environment == environment {
		p.spare = nil
	} else {
		var err error
		if taken, err = spawn(p.command(environment)); err != nil {
			return nil, err
		}
	}
	p.inUse++
	return taken, nil
}

// replenish starts a spare for the environment, unless there is one. The next take reports any failure.
func (p *pool) replenish(environment cluster.Environment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.environment != environment {
		p.dropSpare()
	}
	if p.spare == nil && !p.closed {
		p.environment = environment
		p.spare, _ = spawn(p.command(environment))
	}
}

// release says that a taken process has ended.
func (p *pool) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse--
	var expiry *time.Timer
	expiry = time.AfterFunc(p.linger, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.expiry == expiry && p.inUse == 0 {
			p.dropSpare()
		}
	})
	p.expiry = expiry
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.dropSpare()
}

func (p *pool) dropSpare() {
	if p.spare != nil {
		p.spare.discard()
		p.spare = nil
	}
}
