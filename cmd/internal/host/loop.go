package host

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"exo/core"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/wire"
	"exo/http/metrics"
)

const (
	// queuedInputs is how far adapters may run ahead of the loop before they have to wait for it.
	queuedInputs = 1024
	// queuedOutputs is how far a client may fall behind before its request is cancelled.
	queuedOutputs = 4096
)

var errStopped = &wire.Refusal{Code: wire.Unavailable, Reason: "this node is shutting down"}

// A loop is the one goroutine that touches the core. It waits for no disk, socket or client.
type loop struct {
	node    *core.Node
	perform func(effect.Effect) // starts every effect that is not for the API
	metrics *metrics.Metrics

	work    chan func()
	stopped chan struct{}
	exited  bool

	answers map[wire.CommandID]chan<- wire.Answer
	streams map[wire.RequestID]*stream
}

type stream struct {
	outputs chan *wire.Output
	began   time.Time
	metrics *metrics.Request
	why     error // set before outputs is closed
}

func newLoop(config core.Config, m *metrics.Metrics, perform func(effect.Effect)) *loop {
	return &loop{
		node: core.New(now(), config), perform: perform, metrics: m,
		work: make(chan func(), queuedInputs), stopped: make(chan struct{}),
		answers: map[wire.CommandID]chan<- wire.Answer{}, streams: map[wire.RequestID]*stream{},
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
	var overflowed []wire.RequestID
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
			if l.endStream(e.Request, &e.Refusal) {
				l.metrics.Refused()
			}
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
func (l *loop) deliver(output wire.Output) bool {
	s, ok := l.streams[output.Request]
	if !ok {
		return true
	}
	select {
	case s.outputs <- &output:
	default:
		l.endStream(output.Request, fmt.Errorf("the client fell %d tokens behind", queuedOutputs))
		l.metrics.Cancelled()
		return false
	}
	s.metrics.Delivered(output, time.Since(s.began))
	if output.Finish != nil {
		l.endStream(output.Request, nil)
	}
	return true
}

func (l *loop) endStream(id wire.RequestID, why error) bool {
	s, ok := l.streams[id]
	if ok {
		delete(l.streams, id)
		s.why = why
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

// call has the loop do some work, and reports whether it did before it stopped.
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

// View returns what the node knows, or knew when it stopped.
func (l *loop) View() (view core.View) {
	look := func() { view = l.node.View(now()) }
	if !l.call(look) {
		look()
	}
	return view
}

// ask passes the core an input that it answers under the given id.
func (l *loop) ask(id wire.CommandID, in input.Input) <-chan wire.Answer {
	answers := make(chan wire.Answer, 1)
	if !l.call(func() {
		l.answers[id] = answers
		l.step(in)
	}) {
		answers <- wire.Answer{Refusal: errStopped}
	}
	return answers
}

// refusalIn keeps a nil refusal from becoming an error that is not nil.
func refusalIn(answer wire.Answer) error {
	if answer.Refusal == nil {
		return nil
	}
	return answer.Refusal
}

// Submit returns once the cluster has stored the command, or with a [*wire.Refusal].
func (l *loop) Submit(ctx context.Context, command wire.Command) (wire.Answer, error) {
	return await(ctx, l.ask(command.ID, input.Command{Command: command}))
}

// Ask returns once the core has decided something about who may join or call, or with a [*wire.Refusal].
func (l *loop) Ask(ctx context.Context, op input.AccessOp) (wire.Answer, error) {
	id := wire.CommandID(uuid.NewString())
	return await(ctx, l.ask(id, input.Access{ID: id, Op: op}))
}

// Verdict says whether a node may link. A node that has stopped admits none.
func (l *loop) Verdict(node wire.NodeID, shown wire.Credentials) (verdict wire.Verdict) {
	l.call(func() { verdict = l.node.Verdict(node, shown) })
	return verdict
}

func await(ctx context.Context, answers <-chan wire.Answer) (wire.Answer, error) {
	select {
	case answer := <-answers:
		return answer, refusalIn(answer)
	case <-ctx.Done():
		return wire.Answer{}, ctx.Err()
	}
}

// Generate runs a request until it ends or the context does.
func (l *loop) Generate(ctx context.Context, request input.Generate) (<-chan *wire.Output, func() error) {
	s := &stream{outputs: make(chan *wire.Output, queuedOutputs), began: time.Now(), metrics: l.metrics.Request(request.Model)}
	if !l.call(func() {
		l.streams[request.Request] = s
		l.step(request)
	}) {
		s.why = errStopped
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
	return s.outputs, func() error { return s.why }
}
