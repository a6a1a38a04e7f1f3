package runner

import (
	"log/slog"
	"net"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
	"exo/native/internal/enginetest"
)

// timeout only keeps a broken test from hanging.
const timeout = 3 * time.Minute

// A node is a supervisor and all that it has emitted.
type node struct {
	*Supervisor
	t      *testing.T
	lastID effect.RunnerID

	mu     sync.Mutex
	inputs []input.Input
}

func newNode(t *testing.T, command func() *exec.Cmd) *node {
	n := &node{t: t}
	n.Supervisor = New(Config{
		CommandFor: func(cluster.Environment) *exec.Cmd { return command() },
		Threads:    1,
		Log:        slog.New(slog.NewTextHandler(t.Output(), nil)),
		Emit: func(in input.Input) {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.inputs = append(n.inputs, in)
		},
	})
	t.Cleanup(n.Close)
	return n
}

// script is a stand-in for the runner.
func script(text string) func() *exec.Cmd {
	return func() *exec.Cmd { return exec.Command("/bin/sh", "-c", text) }
}

func (n *node) start(e effect.StartRunner) effect.RunnerID {
	n.lastID++
	e.Runner = n.lastID
	n.StartRunner(e)
	return e.Runner
}

func emitted[T input.Input](n *node) []T {
	n.mu.Lock()
	defer n.mu.Unlock()
	var found []T
	for _, in := range n.inputs {
		if in, ok := in.(T); ok {
			found = append(found, in)
		}
	}
	return found
}

// await returns the first input of type T for which wanted holds.
func await[T input.Input](n *node, wanted func(T) bool) (found T) {
	n.t.Helper()
	eventually(n.t, func() bool {
		all := emitted[T](n)
		i := slices.IndexFunc(all, wanted)
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

func anyOne[T any](T) bool { return true }

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
	}
}

// tinyModel writes a random model of four layers, and returns it with the real runner's command.
func tinyModel(t *testing.T) (dir string, command func() *exec.Cmd) {
	e := enginetest.Prepare(t)
	dir = t.TempDir()
	write := exec.Command(e.Command().Path, "-E", "-B", "-m", "tests.runner.tiny", dir)
	write.Dir = "../python"
	if output, err := write.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return dir, e.Command
}

// pipeline assigns the layers between successive bounds to ranks on loopback.
func pipeline(t *testing.T, bounds ...int) cluster.Assignment {
	var listeners []net.Listener
	freePort := func() int {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		listeners = append(listeners, listener)
		return listener.Addr().(*net.TCPAddr).Port
	}
	assignment := cluster.Assignment{Transfer: cluster.Float32}
	for i := range len(bounds) - 1 {
		assignment.Shards = append(assignment.Shards, cluster.Shard{
			StartLayer: bounds[i], EndLayer: bounds[i+1], IP: "127.0.0.1", RingPort: freePort(), PlanPort: freePort(),
		})
	}
	for _, listener := range listeners {
		_ = listener.Close()
	}
	return assignment
}

// serve starts every rank, and returns them in order once all are idle.
func (n *node) serve(dir string, assignment cluster.Assignment) []effect.RunnerID {
	n.t.Helper()
	var ranks []effect.RunnerID
	for rank := range assignment.Shards {
		ranks = append(ranks, n.start(effect.StartRunner{Dir: dir, Assignment: assignment, Rank: rank, Secret: "ours"}))
	}
	for _, id := range ranks {
		await(n, func(beat input.RunnerBeat) bool {
			n.wantNoExit(ranks...)
			return beat.Runner == id && beat.Phase == cluster.Idle
		})
	}
	return ranks
}

func (n *node) wantNoExit(ranks ...effect.RunnerID) {
	for _, exit := range emitted[input.RunnerExited](n) {
		if slices.Contains(ranks, exit.Runner) {
			n.t.Fatalf("%+v after %+v", exit, emitted[input.RunnerRaised](n))
		}
	}
}

// answer returns a request's tokens so far, and whether it has finished.
func (n *node) answer(id effect.RunnerID, request inference.RequestID) (tokens []int32, finished bool) {
	n.t.Helper()
	for _, step := range emitted[input.RunnerStepped](n) {
		for _, output := range step.Outputs {
			if step.Runner == id && output.Request == request {
				tokens, finished = append(tokens, output.Tokens...), output.Finish != nil
			}
		}
	}
	return tokens, finished
}

// generate runs the jobs side by side, and returns the tokens of each.
func (n *node) generate(id effect.RunnerID, jobs ...inference.Job) [][]int32 {
	n.t.Helper()
	for _, job := range jobs {
		n.StartJob(effect.StartJob{Runner: id, Job: job})
	}
	answers := make([][]int32, len(jobs))
	for i, job := range jobs {
		eventually(n.t, func() (finished bool) {
			n.wantNoExit(id)
			answers[i], finished = n.answer(id, job.Request)
			return finished
		})
	}
	return answers
}
