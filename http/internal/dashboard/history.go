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

// A sample is an immutable snapshot of the cluster's usage.
type sample struct {
	at time.Time
	// tokens counts those generated since the previous sample.
	tokens map[cluster.InstanceID]uint64
	// memory is the share in use, from 0 to 1.
	memory map[cluster.NodeID]float64
}

// A history is sampled even while no page is open, so that a page opened after a problem still shows it.
type history struct {
	generated map[cluster.Generation]uint64

	mu   sync.Mutex
	kept []sample
}

func (h *history) run(ctx context.Context, view func() core.View) {
	for ticks := time.Tick(sampleInterval); ; {
		select {
		case now := <-ticks:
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
				// Skip a generation's first count, which may cover hours before this node joined.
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

// samples returns the oldest first. The slice is safe to read, since add only appends.
func (h *history) samples() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.kept
}

// speedAt returns tokens a second. It averages two samples, because node statuses arrive once a second, and
// one interval may catch one too many or too few.
func speedAt(samples []sample, i int, id cluster.InstanceID) float64 {
	if i < 2 {
		return 0
	}
	return float64(samples[i].tokens[id]+samples[i-1].tokens[id]) / samples[i].at.Sub(samples[i-2].at).Seconds()
}
