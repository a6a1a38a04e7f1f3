package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"exo/chaos/internal/api"
	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

// templateTokens bounds what a prompt has besides its padding.
const templateTokens = 40

// measureLongChat takes several figures from two turns of one chat, because its prefill is the slowest part
// of a pass. Each run has a new node, so its cache is cold and its peak memory is its own.
func measureLongChat(b *bench) {
	name := fmt.Sprintf("Chat of %d tokens: ", b.lengths.firstTurn)
	b.repeat(func() {
		n := b.serve(noSpeculation)
		first := b.exchange(n, b.lengths.firstTurn, b.lengths.answer)
		other := b.startBystander(n)
		cold := b.ask(toTheLimit(n.API, true), first.Chat, func(answer api.Answer) {
			if answer.Text != "" {
				other.dismiss()
			}
		})
		b.checkLengths(first, cold.Answer)
		heard := other.arrivals(b)
		b.record(figures.Figure{Name: name + "longest gap in another stream", Unit: "s", Target: figures.Under(2)}, longestGap(heard).Seconds())

		second := b.nextTurn(n, first, cold.Answer, b.lengths.longContext)
		warm := b.complete(n, second)
		if cold.CachedTokens > templateTokens || warm.CachedTokens < first.promptTokens-templateTokens {
			b.Fatalf("the cache gave %d tokens to the first turn, and %d to the second", cold.CachedTokens, warm.CachedTokens)
		}
		b.record(figures.Figure{Name: name + "first token, cold", Unit: "s"}, cold.wait())
		b.record(figures.Figure{Name: name + "first token of the second turn", Unit: "s"}, warm.wait())
		b.recordRatio(name+"second turn sooner by", cold.wait()/warm.wait(), goal{atLeast: 20})

		peak := peakBytes(b, n.Runner())
		allowance := 1.1*(b.model.weights(b).bytes()+b.model.shape(b).cacheBytes(second.promptTokens+second.MaxTokens+len(heard))) + 300e6
		b.record(figures.Figure{Name: name + "runner's peak memory", Unit: "MB"}, peak/1e6)
		b.record(figures.Figure{Name: name + "peak, of 1.1 × (weights + KV) + 300 MB", Unit: "%", Target: figures.AtMost(100)}, 100*peak/allowance)
	})
}

// A bystander is a client in the middle of a stream.
type bystander struct {
	// dismiss ends the stream after its next token, so that the current gap is measured in full.
	dismiss func()
	left    chan struct{}
	answer  api.Answer
	err     error
}

func (b *bench) startBystander(n *rig.Node) *bystander {
	dismissed, dismiss := context.WithCancel(context.Background())
	staying, leave := context.WithCancel(context.Background())
	b.Cleanup(leave)
	s := &bystander{dismiss: dismiss, left: make(chan struct{})}
	begun := make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	go func() {
		defer close(s.left)
		defer begin()
		s.answer, s.err = n.API.Stream(staying, b.counting(max(b.lengths.firstTurn, endless)), func(answer api.Answer) {
			if answer.Text != "" {
				begin()
			}
			if dismissed.Err() != nil {
				leave()
			}
		})
	}()
	<-begun
	return s
}

// arrivals waits for a dismissed bystander, and insists that its stream lasted until then.
func (s *bystander) arrivals(t rig.T) []time.Time {
	<-s.left
	if !errors.Is(s.err, context.Canceled) {
		t.Fatalf("the other stream ended too soon: %v (%v)", s.answer, s.err)
	}
	return s.answer.Arrivals
}

func longestGap(times []time.Time) (gap time.Duration) {
	for i := 1; i < len(times); i++ {
		gap = max(gap, times[i].Sub(times[i-1]))
	}
	return gap
}
