package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

// A reply is an answer, and when it was asked for.
type reply struct {
	api.Answer
	asked time.Time
}

// wait returns the seconds until the first token.
func (r reply) wait() float64 { return r.Arrivals[0].Sub(r.asked).Seconds() }

// decodeRate goes from the first token to the last, which leaves out the prefill.
func (r reply) decodeRate() float64 {
	return float64(r.Usage.CompletionTokens-1) / r.Ended.Sub(r.Arrivals[0]).Seconds()
}

func (r reply) prefillRate() float64 { return float64(r.Usage.PromptTokens) / r.wait() }

// ask shows the answer to watch, if that is not nil, each time that it grows.
func (b *bench) ask(server api.Client, chat api.Chat, watch func(api.Answer)) reply {
	asked := time.Now()
	answer, err := server.Stream(context.Background(), chat, watch)
	rig.Check(b, err)
	if answer.Text == "" {
		b.Fatalf("the answer is empty: %v", answer)
	}
	return reply{answer, asked}
}

// complete asks for an exchange, and insists on its lengths.
func (b *bench) complete(n *rig.Node, e exchange) reply {
	r := b.ask(toTheLimit(n.API, e.usePrefixCache), e.Chat, nil)
	b.checkLengths(e, r.Answer)
	return r
}

func (b *bench) checkLengths(e exchange, answer api.Answer) {
	if want := (api.Usage{PromptTokens: e.promptTokens, CompletionTokens: e.MaxTokens}); answer.Usage != want {
		b.Fatalf("wanted usage %+v, and got %v", want, answer)
	}
}

// decodeRate measures one client at a short context.
func (b *bench) decodeRate(n *rig.Node) float64 {
	return b.complete(n, b.exchange(n, b.lengths.context, b.lengths.answer)).decodeRate()
}

func (b *bench) prefillRate(n *rig.Node, tokens int) float64 {
	return b.complete(n, b.exchange(n, tokens, 1)).prefillRate()
}

// askTogether sends each chat from a client of its own, all at once.
func (b *bench) askTogether(server api.Client, chats []api.Chat) []api.Answer {
	answers := make([]api.Answer, len(chats))
	var together errgroup.Group
	for i, chat := range chats {
		together.Go(func() (err error) {
			answers[i], err = server.Stream(context.Background(), chat, nil)
			return err
		})
	}
	rig.Check(b, together.Wait())
	return answers
}
