package dashboard

import (
	"context"
	"sync"
	"time"

	"exo/core"
	"exo/core/cluster"
)

const (
	sampleInterval = 2 * time.Second
	keptSamples    = 150
)

// A sample is the cluster at one moment. It is never changed.
type sample struct {
	at time.Time
	// tokens were generated since the sample before.
	tokens map[cluster.InstanceID]uint64
	// memory is the share in use, from 0 to 1.
	memory map[cluster.NodeID]float64
}

// A history is taken whether or not a page is open, so that one opened after trouble still shows it.
type history struct {
	generated map[cluster.Generation]uint64

	mu   sync.Mutex
	kept []sample
}

func (h *history) keep(ctx context.Context, view func() core.View) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			h.add(now, view())
		case <-ctx.Done():
			return
		}
	}
}

func (h *history) add(now time.Time, view core.View) {
	next := sample{at: now, tokens: map[cluster.InstanceID]uint64{}, memory: map[cluster.NodeID]float64{}}
	for _, node := range view.Members() {
		if m := node.Memory; m.Total > 0 {
			next.memory[node.Node] = min(max(1-float64(m.Available)/float64(m.Total), 0), 1)
		}
	}
	generated := map[cluster.Generation]uint64{}
	for _, instance := range view.State.Instances {
		if a := instance.Assignment; a != nil {
			if report, ok := view.Report(a, 0); ok {
				// The first count of a generation may be of hours before this node joined.
				if before, seen := h.generated[a.Generation]; seen && report.Load.Generated > before {
					next.tokens[instance.ID] = report.Load.Generated - before
				}
				generated[a.Generation] = report.Load.Generated
			}
		}
	}
	h.generated = generated

	h.mu.Lock()
	defer h.mu.Unlock()
	h.kept = append(h.kept[max(len(h.kept)+1-keptSamples, 0):], next)
}

// samples returns the oldest first. Later ones are only ever appended beyond them.
func (h *history) samples() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.kept
}

// speedAt is in tokens a second. It spans two samples, because readings come once a second, and an
// interval may have caught one more or fewer.
func speedAt(samples []sample, i int, id cluster.InstanceID) float64 {
	if i < 2 {
		return 0
	}
	return float64(samples[i].tokens[id]+samples[i-1].tokens[id]) / samples[i].at.Sub(samples[i-2].at).Seconds()
}
