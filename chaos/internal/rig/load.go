package rig

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"exo/chaos/internal/api"
)

// A Load is some clients, each of which streams the same request over and over.
type Load struct {
	node     *Node
	stopping atomic.Bool
	running  sync.WaitGroup

	mu sync.Mutex
	// latest is when each client had its latest token.
	latest       []time.Time
	longestPause time.Duration
	failure      error
}

// StartLoad returns once every client is in the middle of a stream. Each answer has to equal want.
func (n *Node) StartLoad(clients int, chat api.Chat, want api.Answer) *Load {
	n.t.Helper()
	l := &Load{node: n, latest: make([]time.Time, clients)}
	ctx, cancel := context.WithCancel(context.Background())
	n.t.Cleanup(cancel)
	for client := range clients {
		l.running.Go(func() {
			for !l.stopping.Load() {
				answer, err := n.API.Stream(ctx, chat, func(api.Answer) { l.heard(client) })
				if err == nil {
					err = answer.Differs(want)
				}
				if err != nil {
					l.fail(err)
					return
				}
			}
		})
	}
	l.AwaitTokens()
	return l
}

// AwaitTokens waits until every client has had another token.
func (l *Load) AwaitTokens() {
	l.node.t.Helper()
	since := time.Now()
	l.node.cluster.Await("a token for every client", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		Check(l.node.t, l.failure)
		return !slices.ContainsFunc(l.latest, since.After)
	})
}

// Finish lets the streams in flight end, and stops the test if any stream was not whole. It returns
// the longest that a client waited between two tokens, whether of one answer or of two.
func (l *Load) Finish() (longestPause time.Duration) {
	l.node.t.Helper()
	l.stopping.Store(true)
	l.running.Wait()
	Check(l.node.t, l.failure)
	return l.longestPause
}

func (l *Load) heard(client int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if previous := l.latest[client]; !previous.IsZero() {
		l.longestPause = max(l.longestPause, time.Since(previous))
	}
	l.latest[client] = time.Now()
}

func (l *Load) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = errors.Join(l.failure, err)
}
