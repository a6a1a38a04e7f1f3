package main

import (
	"encoding/json"
	"net/http"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

// measureHost takes both times from the same request, since requests differ by more than the result.
// It has a node of its own, because tracing would slow the other rows.
func measureHost(b *bench) {
	const name = "A traced token: "
	n := b.serve(noSpeculation, noPrefixCache, rig.Args("--trace"))
	e := b.exchange(n, b.lengths.context, b.lengths.answer)
	b.repeat(func() {
		earlier := b.latestTrace(n)
		whole := 1000 / b.complete(n, e).decodeRate()
		n.Await("the request's trace", func() bool { return b.latestTrace(n) != earlier })
		var trace struct{ Traces []span }
		b.get(n, "/v1/traces/"+b.latestTrace(n), &trace)

		steps := e.MaxTokens - 1 // The first token comes from the prefill.
		inside, found := meanMilliseconds(trace.Traces, "decode/kernels")
		if found < steps || found > e.MaxTokens {
			b.Fatalf("the trace of %d decode steps has %d spans of kernels, and needs one for each", steps, found)
		}
		b.record(figures.Figure{Name: name + "time for the client", Unit: "ms"}, whole)
		b.record(figures.Figure{Name: name + "time in the kernels", Unit: "ms"}, inside)
		b.record(figures.Figure{Name: name + "time outside the kernels", Unit: "ms", Target: figures.Under(1.5), Aim: figures.Under(0.5)}, whole-inside)
	})
}

type span struct {
	Category   string
	DurationUs float64
}

// meanMilliseconds averages the spans of one category.
func meanMilliseconds(spans []span, category string) (mean float64, count int) {
	var sum float64
	for _, s := range spans {
		if s.Category == category {
			sum, count = sum+s.DurationUs, count+1
		}
	}
	return sum / 1000 / float64(count), count
}

// latestTrace returns an id, which is empty if the node has no trace.
func (b *bench) latestTrace(n *rig.Node) string {
	var list struct{ Traces []struct{ TaskID string } }
	if b.get(n, "/v1/traces", &list); len(list.Traces) == 0 {
		return ""
	}
	return list.Traces[0].TaskID
}

func (b *bench) get(n *rig.Node, path string, into any) {
	text, err := n.API.Send(http.MethodGet, path, nil)
	rig.Check(b, err)
	rig.Check(b, json.Unmarshal(text, into))
}
