package node

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	clone "github.com/huandu/go-clone/generic"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
	"exo/http/metrics"
)

const (
	// queuedInputs is how far adapters may run ahead of the loop before they have to wait for it.
	queuedInputs = 1024
	// queuedOutputs is how far a client may fall behind before its request is cancelled.
	queuedOutputs = 4096
)

var errStopped = &cluster.StatusError{Code: cluster.Unavailable, Reason: "this node is shutting down"}

// A loop is the one goroutine that touches the core. It waits for no disk, socket or client.
type loop struct {
	node    *core.Node
	perform func(effect.Effect) // starts every effect that is not for the API
	metrics *metrics.Metrics

	work    chan func()
	stopped chan struct{}
	exited  bool

	answers map[cluster.CommandID]chan<- cluster.Answer
	streams map[inference.RequestID]*stream

	readers    map[effect.ReaderID]chan effect.ResponseRead
	lastReader effect.ReaderID
}

type stream struct {
	outputs chan *inference.Output
	began   time.Time
	metrics *metrics.Request
	err     error // set before outputs is closed
}

func newLoop(config core.Config, m *metrics.Metrics, perform func(effect.Effect)) *loop {
	return &loop{
		node: core.New(now(), config), perform: perform, metrics: m,
		work: make(chan func(), queuedInputs), stopped: make(chan struct{}),
		answers: map[cluster.CommandID]chan<- cluster.Answer{}, streams: map[inference.RequestID]*stream{},
		readers: map[effect.ReaderID]chan effect.ResponseRead{},
	}
}

// run returns when the core has shut down.
func (l *loop) run() {
	defer close(l.stopped)
	timer := time.NewTimer(0)
	defer timer.Stop()
	l.step(input.Wake{})
	for !l.exited {
		timer.Reset(l.node.NextWake().Sub(now()))
		select {
		case do := <-l.work:
			do()
		case <-timer.C:
			l.step(input.Wake{})
		}
	}
}

func (l *loop) step(in input.Input) {
	var overflowed []inference.RequestID
	for _, e := range l.node.Step(now(), in) {
		switch e := e.(type) {
		case effect.Answer:
			l.answers[e.Command] <- e.Answer
			delete(l.answers, e.Command)
		case effect.Deliver:
			if !l.deliver(e.Output) {
				overflowed = append(overflowed, e.Output.Request)
			}
		case effect.Refuse:
			if ended := l.endStream(e.Request, &e.Err); ended && e.Err.Code == cluster.Cancelled {
				l.metrics.Cancelled()
			} else if ended {
				l.metrics.Refused()
			}
		case effect.ResponseRead:
			l.read(e)
		case effect.Exit:
			l.exited = true
		default:
			l.perform(e)
		}
	}
	for _, id := range overflowed {
		l.step(input.Cancel{Request: id})
	}
}

// deliver reports false if the client has fallen too far behind, and ends its stream.
func (l *loop) deliver(output inference.Output) bool {
	s, ok := l.streams[output.Request]
	if !ok {
		return true
	}
	select {
	case s.outputs <- &output:
	default:
		l.endStream(output.Request, &cluster.StatusError{Code: cluster.Cancelled, Reason: fmt.Sprintf("the client fell %d tokens behind", queuedOutputs)})
		l.metrics.Cancelled()
		return false
	}
	s.metrics.Delivered(output, time.Since(s.began))
	if output.Finish != nil {
		l.endStream(output.Request, nil)
	}
	return true
}

func (l *loop) endStream(id inference.RequestID, err error) bool {
	s, ok := l.streams[id]
	if ok {
		delete(l.streams, id)
		s.err = err
		close(s.outputs)
	}
	return ok
}

// post queues work for the loop. If the loop stops first, the work is never done.
func (l *loop) post(do func()) {
	select {
	case l.work <- do:
	case <-l.stopped:
	}
}

// call runs do on the loop and waits. It reports false if the loop stopped first.
func (l *loop) call(do func()) bool {
	done := make(chan struct{})
	l.post(func() { do(); close(done) })
	select {
	case <-done:
		return true
	case <-l.stopped:
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// emit passes the core an input, from any goroutine but the loop's.
func (l *loop) emit(in input.Input) { l.post(func() { l.step(in) }) }

// View returns what the node knows, or knew when it stopped. Its State is a deep copy, made off the
// loop, so a caller that sorts or edits it cannot corrupt what the core replicates and stores.
func (l *loop) View() (view core.View) {
	snapshot := func() { view = l.node.View(now()) }
	if !l.call(snapshot) {
		snapshot()
	}
	view.State = clone.Clone(view.State)
	return view
}

// ask passes the core an input, and returns the channel for the answer with this id.
func (l *loop) ask(id cluster.CommandID, in input.Input) <-chan cluster.Answer {
	answers := make(chan cluster.Answer, 1)
	if !l.call(func() {
		l.answers[id] = answers
		l.step(in)
	}) {
		answers <- cluster.Answer{Err: errStopped}
	}
	return answers
}

// errorIn avoids wrapping a nil *StatusError in a non-nil error.
func errorIn(answer cluster.Answer) error {
	if answer.Err == nil {
		return nil
	}
	return answer.Err
}

// Submit returns once the cluster has stored the command, or with a [*cluster.StatusError].
func (l *loop) Submit(ctx context.Context, command cluster.Command) (cluster.Answer, error) {
	return await(ctx, l.ask(command.ID, input.Command{Command: command}))
}

// Ask runs a membership or API key operation. An error is a [*cluster.StatusError].
func (l *loop) Ask(ctx context.Context, op input.AccessOp) (cluster.Answer, error) {
	id := cluster.CommandID(uuid.NewString())
	return await(ctx, l.ask(id, input.Access{ID: id, Op: op}))
}

// Verdict says whether a peer may connect. A stopped node admits none.
func (l *loop) Verdict(node cluster.NodeID, credentials cluster.Credentials) (verdict cluster.Verdict) {
	l.call(func() { verdict = l.node.Verdict(node, credentials) })
	return verdict
}

func await(ctx context.Context, answers <-chan cluster.Answer) (cluster.Answer, error) {
	select {
	case answer := <-answers:
		return answer, errorIn(answer)
	case <-ctx.Done():
		return cluster.Answer{}, ctx.Err()
	}
}

// Generate runs a request until it ends or the context does.
func (l *loop) Generate(ctx context.Context, request input.Generate) (<-chan *inference.Output, func() error) {
	s := &stream{outputs: make(chan *inference.Output, queuedOutputs), began: time.Now(), metrics: l.metrics.Request(request.Model)}
	if !l.call(func() {
		l.streams[request.Request] = s
		l.step(request)
	}) {
		s.err = errStopped
		close(s.outputs)
	}
	context.AfterFunc(ctx, func() {
		l.post(func() {
			if l.endStream(request.Request, ctx.Err()) {
				l.metrics.Cancelled()
				l.step(input.Cancel{Request: request.Request})
			}
		})
	})
	return s.outputs, func() error { return s.err }
}
