package main

import (
	"context"
	"sync"
	"time"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

// settling is how many tokens a window leaves out, while the batches fall into step.
const settling = 4 * clients

// A window times so many tokens, of any clients, among which none is a client's first. So it holds
// no prefill, whether clients beyond the batch wait or take turns.
type window struct {
	length   int
	arrivals []time.Time
}

func (w *window) add(arrival time.Time, first bool) (rate float64, full bool) {
	if first {
		w.arrivals = nil
	}
	if w.arrivals = append(w.arrivals, arrival); len(w.arrivals) <= settling+w.length {
		return 0, false
	}
	return float64(w.length) / arrival.Sub(w.arrivals[settling]).Seconds(), true
}

// totalRate keeps so many clients asking, and returns the tokens a second of them all.
func (b *bench) totalRate(n *rig.Node, clients int, chat api.Chat) float64 {
	ctx, stop := context.WithTimeout(context.Background(), patience)
	defer stop()
	var (
		mu       sync.Mutex
		w        = window{length: b.lengths.window}
		total    float64
		failure  error
		together sync.WaitGroup
	)
	ask := func() error {
		heard := 0
		_, err := n.API.Stream(ctx, chat, func(answer api.Answer) {
			mu.Lock()
			defer mu.Unlock()
			if len(answer.Arrivals) == heard || total > 0 {
				return
			}
			heard++
			if rate, full := w.add(time.Now(), heard == 1); full {
				total = rate
				stop()
			}
		})
		return err
	}
	for range clients {
		together.Go(func() {
			err := ask()
			for err == nil {
				err = ask()
			}
			mu.Lock()
			defer mu.Unlock()
			if total == 0 && failure == nil {
				failure = err
			}
			stop()
		})
	}
	together.Wait()
	rig.Check(b, failure)
	awaitRest(n)
	return total
}
