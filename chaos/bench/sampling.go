package main

import (
	"fmt"

	"exo/chaos/internal/api"
)

// measureSampling asks for prose, in which many tokens are likely enough to be sampled.
func measureSampling(b *bench) {
	name := fmt.Sprintf("Vocabulary of %d, %d clients in total", wideVocabulary, clients)
	narrow := b.model
	b.Cleanup(func() { b.model = narrow })
	b.model = narrow.widened()
	n := b.serve(plain...)
	greedy := b.chat(endless, api.Message{Role: "system", Content: "Tell a long story."}, api.Message{Role: "assistant", Content: "Once upon a time,"})
	sampled := greedy
	sampled.Temperature, sampled.TopP = 0.8, 0.9
	b.repeat(func() {
		base := b.recordRate(name+": greedy", b.totalRate(n, clients, greedy))
		rate := b.recordRate(name+": temperature 0.8, top_p 0.9", b.totalRate(n, clients, sampled))
		b.recordRatio(name+": sampling against greedy", rate/base, goal{atLeast: 0.95})
	})
}
