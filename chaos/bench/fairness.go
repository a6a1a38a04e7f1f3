package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"exo/chaos/internal/api"
	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

const (
	embedder = "sentence-transformers/all-MiniLM-L6-v2"
	// starved is how long a short request waits before it gives up, and counts as having taken that long.
	starved = 30 * time.Second
)

// measureFairness times short requests while another caller saturates the model.
func measureFairness(b *bench) {
	rig.Fetch(b, embedder)
	chats, vectors := b.serve(plain...), rig.OnLoopback(b).Start("embedder", rig.Args(embedder))
	vectors.AwaitReady()
	rig.Check(b, vectors.API.Embed(context.Background(), embedder, "warm"))
	vectors.AwaitSpare()
	chatHog, vectorHog := otherCaller(chats), otherCaller(vectors)
	b.repeat(func() {
		many := b.counting(endless)
		many.Choices = clients
		b.besideStreams(chats, fmt.Sprintf("n: %d", clients), func(ctx context.Context) {
			stream, err := chatHog.Begin(ctx, many)
			rig.Check(b, err)
			go func() { _, _ = io.Copy(io.Discard, stream) }() // It ends with the context.
		})
		b.besideStreams(chats, fmt.Sprintf("%d unread streams", clients), func(ctx context.Context) {
			for range clients {
				_, err := chatHog.Begin(ctx, b.counting(endless))
				rig.Check(b, err)
			}
		})
		b.besideCorpus(vectors, vectorHog)
	})
}

// otherCaller calls from another loopback address, which only Linux has without being told.
func otherCaller(n *rig.Node) api.Client {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	return api.Client{URL: n.API.URL, HTTP: &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}, Timeout: patience}}
}

func (b *bench) besideStreams(n *rig.Node, what string, fill func(context.Context)) {
	const generated = "exo_generation_tokens_total"
	ctx, release := context.WithCancel(context.Background())
	defer release()
	before := n.Metric(generated)
	fill(ctx)
	n.Await("every slot to be decoding", func() bool { return n.Metric(generated) >= before+clients*clients })
	b.recordWait("First token beside another caller's "+what, 2, func(ctx context.Context) error {
		_, err := n.API.Stream(ctx, b.counting(1), nil)
		return err
	})
	if left := n.Metric("exo_requests_in_flight"); left < clients {
		b.Fatalf("only %v of the other caller's answers lasted", left)
	}
	release()
	awaitRest(n)
}

func (b *bench) besideCorpus(n *rig.Node, other api.Client) {
	const texts, wordsEach = 2048, 100
	ctx, release := context.WithCancel(context.Background())
	defer release()
	ended := make(chan error, 1)
	go func() { ended <- other.Embed(ctx, embedder, slices.Repeat([]string{words(wordsEach)}, texts)...) }()
	n.Await("the corpus to arrive", func() bool { return n.Metric("exo_requests_in_flight") > 0 || len(ended) > 0 })
	time.Sleep(time.Second / 2) // For it to be under way.
	if len(ended) > 0 {
		b.Fatalf("the corpus ended too soon (%v)", <-ended)
	}
	b.recordWait("A one-word embedding during another caller's corpus", 0.5, func(ctx context.Context) error {
		return n.API.Embed(ctx, embedder, "word")
	})
	release()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		rig.Check(b, err)
	}
	awaitRest(n)
}

func (b *bench) recordWait(name string, target float64, ask func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), starved)
	defer cancel()
	asked := time.Now()
	if err := ask(ctx); ctx.Err() != nil {
		b.Logf("    no answer came within %v", starved)
	} else {
		rig.Check(b, err)
	}
	b.record(figures.Figure{Name: name, Unit: "s", Target: figures.AtMost(target)}, time.Since(asked).Seconds())
}
