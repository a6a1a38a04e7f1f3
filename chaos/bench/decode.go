package main

import (
	"fmt"
	"slices"
	"time"

	"exo/chaos/internal/api"
	"exo/chaos/internal/figures"
)

// clients is how many requests make up a batch.
const clients = 8

func measureDecode(b *bench) {
	n := b.serve(plain...)
	record := b.decodeRecorder(b.lengths.context)
	b.repeat(func() { record(b.decodeRate(n)) })
}

// decodeRecorder returns a function that records one client's decode rate at a context length, against
// memory bandwidth and llama.cpp.
func (b *bench) decodeRecorder(context int) func(rate float64) {
	name := fmt.Sprintf("Decode at %d tokens", context)
	compare := b.rival(name, goal{atLeast: 1, aim: 1.25}, b.llamaDecode(context))
	return func(rate float64) {
		b.recordRate(name+": exo", rate)
		used, available := rate*b.model.bytes(b, context+b.lengths.answer/2), bandwidth()
		b.record(figures.Figure{Name: name + ": memory bandwidth", Unit: "GB/s"}, available/1e9)
		b.record(figures.Figure{Name: name + ": share of that used", Unit: "%", Aim: figures.AtLeast(85)}, 100*used/available)
		compare(rate)
	}
}

func measurePrefill(b *bench) {
	tokens := b.lengths.prefill
	name := fmt.Sprintf("Prefill of %d tokens", tokens)
	n := b.serve(plain...)
	compare := b.rival(name, goal{atLeast: 1.3, aim: 2}, b.llamaPrefill(tokens))
	b.repeat(func() { compare(b.recordRate(name+": exo", b.prefillRate(n, tokens))) })
}

func measureBatch(b *bench) {
	name := fmt.Sprintf("Decode, %d clients in total", clients)
	n := b.serve(plain...)
	compare := b.rival(name, goal{atLeast: 1.5, aim: 2}, b.llamaBatch)
	// The first client is some tokens ahead by the time the last prompt is prefilled.
	e := b.exchange(b.lengths.batchPrompt, b.lengths.batchAnswer+clients)
	b.repeat(func() {
		answers := b.askTogether(n, clients, e.Chat)
		for _, answer := range answers {
			b.checkLengths(e, answer)
			if len(answer.Arrivals) != e.MaxTokens {
				b.Fatalf("%d tokens came in %d pieces, so they cannot be timed singly", e.MaxTokens, len(answer.Arrivals))
			}
		}
		rate, ok := jointRate(answers)
		if !ok {
			b.Fatalf("the %d clients were not served at the same time", clients)
		}
		compare(b.recordRate(name+": exo", rate))
	})
}

// jointRate sums the rates of answers over the time in which all were under way, if there is one.
func jointRate(answers []api.Answer) (rate float64, ok bool) {
	var firsts, lasts []time.Time
	for _, answer := range answers {
		firsts, lasts = append(firsts, answer.Arrivals[0]), append(lasts, answer.Arrivals[len(answer.Arrivals)-1])
	}
	from, to := slices.MaxFunc(firsts, time.Time.Compare), slices.MinFunc(lasts, time.Time.Compare)
	for _, answer := range answers {
		within := slices.DeleteFunc(slices.Clone(answer.Arrivals), func(t time.Time) bool { return t.Before(from) || t.After(to) })
		if len(within) < 2 {
			return 0, false
		}
		rate += float64(len(within)-1) / within[len(within)-1].Sub(within[0]).Seconds()
	}
	return rate, true
}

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
