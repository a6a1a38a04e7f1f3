// Package traces records what each rank does for the requests that this node accepts, keeps
// the latest traces in Chrome's format, and serves them.
package traces

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"exo/core/inference"
	"exo/core/input"
	"exo/http/internal/relay"
)

// maxSpans bounds what the runners may add to one trace.
const maxSpans = 20_000

// A Recorder wraps a node, and traces every request that generates text or images.
type Recorder struct {
	relay.Node
	Store *Store
	Log   *slog.Logger
}

// Generate stores the trace before it forwards the last output, so that a client can fetch it at once.
func (r Recorder) Generate(ctx context.Context, request input.Generate) (<-chan *inference.Output, func() error) {
	if task := request.Prompt.Task; task != inference.Chat && task != inference.Complete && task != inference.GenerateImages {
		return r.Node.Generate(ctx, request)
	}
	request.Prompt.Trace = true
	began := time.Now()
	outputs, why := r.Node.Generate(ctx, request)
	passed := make(chan *inference.Output)
	go func() {
		defer close(passed)
		var rec recording
		pass := func(output *inference.Output) {
			select {
			case passed <- output:
			case <-ctx.Done():
			}
		}
		for output := range outputs {
			if rec.take(output, time.Since(began)); output.Finish != nil {
				defer pass(output)
				break
			}
			pass(output)
		}
		if !rec.started {
			return // Rejected requests must not evict useful traces.
		}
		t := trace{header{Task: string(request.Request), Model: request.Model, Created: began.UTC()}, rec.spans(began, time.Since(began))}
		if err := r.Store.add(t); err != nil {
			r.Log.Warn("cannot store a trace", "task", request.Request, "error", err)
		}
	}()
	return passed, why
}

// A recording gathers the spans of one request.
type recording struct {
	attempts []attempt
	count    int
	started  bool
}

// An attempt's spans are timed from when its runner accepted it.
type attempt struct {
	number uint64
	// originUs is that moment, counted from the request's arrival.
	originUs int64
	spans    []inference.Span
}

func (r *recording) take(output *inference.Output, age time.Duration) {
	r.started = r.started || len(output.Tokens) > 0 || output.Prefill != nil
	if output.Trace == nil {
		return
	}
	originUs := max(age.Microseconds()-output.Trace.SentUs, 0)
	if len(r.attempts) == 0 || r.attempts[len(r.attempts)-1].number != output.Attempt {
		r.attempts = append(r.attempts, attempt{number: output.Attempt, originUs: originUs})
	}
	a := &r.attempts[len(r.attempts)-1]
	a.originUs = min(a.originUs, originUs) // The output with the least transit time gives the best estimate.
	kept := output.Trace.Spans[:min(len(output.Trace.Spans), maxSpans-r.count)]
	a.spans, r.count = append(a.spans, kept...), r.count+len(kept)
}

// spans converts all attempts to this node's clock, and adds spans for the gaps between them.
func (r *recording) spans(began time.Time, took time.Duration) []inference.Span {
	var all []inference.Span
	var coveredUs int64
	fill := func(name, category string, untilUs int64) {
		if untilUs > coveredUs {
			all = append(all, inference.Span{Name: name, Category: category, StartUs: coveredUs, DurationUs: untilUs - coveredUs})
		}
	}
	for i, a := range r.attempts {
		if i == 0 {
			fill("reach a runner", "queue/wait", a.originUs)
		} else {
			fill("recover", "recovery/wait", a.originUs)
		}
		for _, span := range a.spans {
			span.StartUs += a.originUs
			all, coveredUs = append(all, span), max(coveredUs, span.StartUs+span.DurationUs)
		}
	}
	if r.count == 0 || r.count == maxSpans {
		fill("untraced", "untraced", took.Microseconds())
	}
	for i := range all {
		all[i].StartUs += began.UnixMicro()
	}
	slices.SortStableFunc(all, func(a, b inference.Span) int { return cmp.Compare(a.StartUs, b.StartUs) })
	return all
}
