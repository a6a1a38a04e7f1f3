package main

import (
	"math"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

// measurePrediction starts new nodes for each run, since they measure themselves as they start.
func measurePrediction(b *bench) {
	first, second := twoCores(b)
	for _, layout := range []struct {
		name, sharding string
		nodes          [][]rig.Option
	}{
		{"one node", "Pipeline", [][]rig.Option{plain}},
		{"one core", "Pipeline", [][]rig.Option{pinned(first)}},
		{"pipeline of two", "Pipeline", [][]rig.Option{plain, plain}},
		{"tensor split, a core each", "Tensor", [][]rig.Option{pinned(first), pinned(second)}},
	} {
		name := "Predicted decode, " + layout.name
		b.repeat(func() {
			n := b.split(layout.sharding, layout.nodes...)
			_, instance := n.AwaitReady()
			predicted, measured := b.recordRate(name+": predicted", instance.PredictedTokensPerSecond), b.recordRate(name+": measured", b.decodeRate(n))
			b.record(figures.Figure{Name: name + ": error", Unit: "%", Target: figures.AtMost(25)}, 100*math.Abs(predicted/measured-1))
		})
	}
}
