package node

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
	"exo/http/metrics"
)

// rig is a real loop and core, serving one model through adapters that succeed at once.
type rig struct {
	*loop
	jobs chan effect.Effect // StartJob and StopJob
}

func newRig(t *testing.T) *rig {
	r := &rig{jobs: make(chan effect.Effect, 8)}
	r.loop = newLoop(core.Config{
		Self: cluster.Member{Node: "a", Boot: 1}, Profile: cluster.Profile{Backend: cluster.CPU}, Memory: cluster.Memory{Available: 1 << 30},
	}, metrics.New("test"), func(e effect.Effect) {
		switch e := e.(type) {
		case effect.Store:
			go r.emit(input.Stored{})
		case effect.PrepareEngine:
			go r.emit(input.EnginePrepared{})
		case effect.Fetch:
			go r.emit(input.Listed{Fetch: e.Fetch, Dir: "dir"})
		case effect.EndFetch:
			go r.emit(input.Fetched{Fetch: e.Fetch})
		case effect.StartRunner:
			go r.keepAlive(e.Runner)
		case effect.StartJob, effect.StopJob:
			r.jobs <- e
		}
	})
	go r.run()
	r.emit(input.Scanned{})
	t.Cleanup(r.stop)
	if _, err := r.Submit(t.Context(), cluster.Command{ID: "i", Place: &cluster.Place{Card: cluster.Card{Model: "m", Bytes: 1, Layers: 1}}}); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) keepAlive(runner effect.RunnerID) {
	for r.call(func() { r.step(input.RunnerBeat{Runner: runner, Phase: cluster.Idle}) }) {
		time.Sleep(100 * time.Millisecond)
	}
}

func (r *rig) stop() {
	r.emit(input.Shutdown{})
	<-r.stopped
}

func TestClientThatStopsReadingIsCancelledAndBlocksNothing(t *testing.T) {
	r := newRig(t)
	outputs, cause := r.Generate(t.Context(), input.Generate{Request: "r", Model: "m"})
	start := (<-r.jobs).(effect.StartJob)
	for position := range queuedOutputs + 10 {
		r.emit(input.RunnerStepped{Runner: start.Runner, Outputs: []inference.Output{
			{Request: "r", Attempt: start.Job.Attempt, Position: position, Tokens: []int32{1}},
		}})
	}

	if _, stopped := (<-r.jobs).(effect.StopJob); !stopped {
		t.Fatal("the job goes on")
	}
	received := 0
	for range outputs {
		received++
	}
	if received != queuedOutputs || !strings.Contains(cause().Error(), "behind") {
		t.Fatalf("the stream ended after %d outputs: %v", received, cause())
	}
}

func TestClientThatLeavesStopsItsJob(t *testing.T) {
	r := newRig(t)
	ctx, leave := context.WithCancel(t.Context())
	outputs, cause := r.Generate(ctx, input.Generate{Request: "r", Model: "m"})
	<-r.jobs
	leave()

	if _, stopped := (<-r.jobs).(effect.StopJob); !stopped || <-outputs != nil || !errors.Is(cause(), context.Canceled) {
		t.Fatalf("the stream ended with %v", cause())
	}
}

func TestCallsAfterTheEndDoNotHang(t *testing.T) {
	r := newRig(t)
	r.stop()

	_, err := r.Submit(t.Context(), cluster.Command{ID: "c", Get: "i"})
	outputs, cause := r.Generate(t.Context(), input.Generate{Request: "r", Model: "m"})
	if !errors.Is(err, errStopped) || <-outputs != nil || !errors.Is(cause(), errStopped) || r.View().Self != "a" {
		t.Fatalf("got %v and %v", err, cause())
	}
}

func TestEditingAViewLeavesTheNodeAlone(t *testing.T) {
	r := newRig(t)
	edited := r.View()
	edited.State.Records[0].Spec.Card.Model, edited.State.Members[0].Node = "other", "other"
	if state := r.View().State; state.Records[0].Spec.Card.Model != "m" || state.Members[0].Node != "a" {
		t.Errorf("the node's state is now %+v", state)
	}
}
