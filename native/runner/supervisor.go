// Package runner starts runner processes, carries messages to and from them, and kills them. It only
// reports what they do: the core decides whether one has failed.
package runner

import (
	"context"
	"log/slog"
	"os/exec"
	"path/filepath"
	"sync"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
)

// Config is what all of a node's runners have in common.
type Config struct {
	// CommandFor returns a new command that starts a runner in a Python environment.
	CommandFor func(cluster.Environment) *exec.Cmd
	// Threads limits each runner's CPU kernels. Zero means every core.
	Threads int
	// MaxBatch is the most sequences in a runner's continuous batch. Zero leaves it to the runner.
	MaxBatch int
	// FastSynch makes Metal wait for transfers by spinning. That can wedge the GPU until a reboot.
	FastSynch bool
	// NoPrefixCache disables prefix caching, and NoSpeculation speculative decoding.
	NoPrefixCache, NoSpeculation bool
	DiskCache                    DiskCache
	// CheckRDMA is asked about a rank's RDMA devices, if it has any, just before the rank starts.
	CheckRDMA func(ctx context.Context, devices []string) error
	// SendKV carries the KV chunks that runners send.
	SendKV SendKV
	// Tunnel carries the channel to a rank that is behind a relay.
	Tunnel TunnelFunc
	// Log receives each runner's process id, and every line that it prints.
	Log *slog.Logger
	// Emit is called from the supervisor's own goroutines, never from within one of its methods. It may
	// block briefly, but must return once Close has begun.
	Emit func(input.Input)
}

// A Supervisor is safe for concurrent use. Only Close waits for anything.
type Supervisor struct {
	config  Config
	pool    *pool
	ctx     context.Context // Ends at Close.
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	runners map[effect.RunnerID]*runner
}

// New returns a supervisor. It starts no process.
func New(config Config) *Supervisor {
	ctx, cancel := context.WithCancel(context.Background())
	return &Supervisor{
		config:  config,
		pool:    &pool{command: config.CommandFor, linger: spareLinger},
		ctx:     ctx,
		cancel:  cancel,
		runners: map[effect.RunnerID]*runner{},
	}
}

// StartRunner starts a runner. The last input about it is an [input.RunnerExited].
func (s *Supervisor) StartRunner(e effect.StartRunner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	for _, dir := range []*string{&e.Dir, &e.DraftDir, &e.TowerDir} {
		if absolute, err := filepath.Abs(*dir); err == nil && *dir != "" {
			*dir = absolute // The runner has a working directory of its own.
		}
	}
	ctx, stop := context.WithCancelCause(s.ctx)
	r := &runner{
		id:          e.Runner,
		pool:        s.pool,
		environment: e.Card.Environment(),
		format:      e.Card.Format,
		log:         s.config.Log.With("model", e.Card.Model, "rank", e.Rank),
		emit:        s.emit,
		commands:    make(chan command, maxQueuedCommands),
		ctx:         ctx,
		stop:        stop,

		generation: e.Assignment.Generation.String(),
		inbox:      make(chan []byte, 1),
		sendKV:     s.config.SendKV,
	}
	r.send(startCommand(e, s.config))
	s.runners[e.Runner] = r
	s.running.Go(func() {
		status := s.run(ctx, r, e)
		stop(nil)
		s.mu.Lock()
		delete(s.runners, e.Runner)
		s.mu.Unlock()
		s.emit(input.RunnerExited{Runner: e.Runner, Status: status})
	})
}

func (s *Supervisor) run(ctx context.Context, r *runner, e effect.StartRunner) (status string) {
	if shards := e.Assignment.Shards; e.Rank < len(shards) && len(shards[e.Rank].Devices) > 0 {
		if err := s.config.CheckRDMA(ctx, shards[e.Rank].Devices); err != nil {
			return "could not start: " + err.Error()
		}
	}
	return r.run(ctx)
}

// StopRunner kills a runner, whatever state it is in.
func (s *Supervisor) StopRunner(e effect.StopRunner) {
	if r := s.find(e.Runner); r != nil {
		r.stop(nil)
	}
}

// DetachRunner queues the end of a runner's generation.
func (s *Supervisor) DetachRunner(e effect.DetachRunner) {
	s.send(e.Runner, command{Detach: true})
}

// RestartRunner queues the start of a runner's next generation.
func (s *Supervisor) RestartRunner(e effect.RestartRunner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.runners[e.Runner]; r != nil {
		r.generation = e.Assignment.Generation.String()
		r.send(startCommand(e.StartRunner, s.config))
	}
}

// Migrate queues the start of a migration, or its end.
func (s *Supervisor) Migrate(e effect.Migrate) {
	s.send(e.Runner, command{Migrate: &e.Migration})
}

// StartJob queues a job for a runner, unless that has exited.
func (s *Supervisor) StartJob(e effect.StartJob) {
	s.send(e.Runner, command{Job: &e.Job})
}

// StopJob queues a job's cancellation.
func (s *Supervisor) StopJob(e effect.StopJob) {
	s.send(e.Runner, command{Cancel: &cancel{Request: e.Request, Attempt: e.Attempt}})
}

// PrefillLocally tells a runner to stop waiting for a job's remote prefill.
func (s *Supervisor) PrefillLocally(e effect.PrefillLocally) {
	s.send(e.Runner, command{PrefillLocally: &cancel{Request: e.Request, Attempt: e.Attempt}})
}

// Budget queues a new KV budget for a runner.
func (s *Supervisor) Budget(e effect.Budget) {
	s.send(e.Runner, command{Budget: &budget{Bytes: e.Bytes}})
}

// HeldBytes returns the memory that the runners of a format were using at most a second ago.
func (s *Supervisor) HeldBytes(format cluster.Format) (resident, onGPU int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.runners {
		if r.format == format {
			resident += r.residentBytes.Load()
			onGPU += r.gpuBytes.Load()
		}
	}
	return resident, onGPU
}

// Close kills every process and waits until all are reaped. Their exits are not emitted.
func (s *Supervisor) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.pool.close()
	s.running.Wait()
}

func (s *Supervisor) send(to effect.RunnerID, c command) {
	if r := s.find(to); r != nil {
		r.send(c)
	}
}

func (s *Supervisor) find(id effect.RunnerID) *runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runners[id]
}

func (s *Supervisor) emit(in input.Input) {
	if s.ctx.Err() == nil {
		s.config.Emit(in)
	}
}
