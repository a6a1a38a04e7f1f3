package main

import (
	"strings"
	"testing"
	"time"

	"exo/chaos/internal/api"
)

func arriving(seconds ...int64) (answer api.Answer) {
	for _, second := range seconds {
		answer.Arrivals = append(answer.Arrivals, time.Unix(second, 0))
	}
	return answer
}

func TestJointRateCountsOnlyTheFullBatch(t *testing.T) {
	// Each is twice as fast while it is alone.
	early, late := arriving(0, 1, 2, 4, 6, 8), arriving(2, 4, 6, 8, 9, 10)
	if rate, ok := jointRate([]api.Answer{early, late}); !ok || rate != 1 {
		t.Errorf("two streams at half a token a second make %v (%v)", rate, ok)
	}
	if rate, ok := jointRate([]api.Answer{arriving(0, 1, 2), arriving(3, 4, 5)}); ok {
		t.Errorf("streams that take turns have a joint rate of %v", rate)
	}
}

func TestAWindowHasNoPrefillAndWholeBatches(t *testing.T) {
	w := window{length: 32}
	// Eight clients get a token a second. After five, a prefill takes ten, and eight others take over.
	for second := range int64(100) {
		for client := range clients {
			if second >= 5 && second < 15 {
				continue
			}
			if rate, full := w.add(time.Unix(second, int64(client)), second == 0 || second == 15); full {
				if rate != clients || second < 15 {
					t.Errorf("at second %d, the rate is %v", second, rate)
				}
				return
			}
		}
	}
	t.Error("the window never filled")
}

func TestGapsEndWithTheDisturbance(t *testing.T) {
	// It stalls from 4 until the request is accepted at 7, and then for a prefill.
	stream := arriving(0, 1, 2, 3, 4, 20, 21).Arrivals
	if got := excessGap(stream, time.Unix(3, 5), time.Unix(7, 0)); got != 2*time.Second {
		t.Errorf("the longest gap is %s over the usual", got)
	}
}

func TestATokenReadsOnlyItsOwnExperts(t *testing.T) {
	w := weights{
		"model.embed_tokens.weight": {Shape: []int{10, 10}, Offsets: [2]int{0, 100}},
		"switch_mlp.up_proj.weight": {Shape: []int{32, 10, 10}, Offsets: [2]int{100, 3300}},
	}
	if got := w.bytesRead(8); got != 900 {
		t.Errorf("a tied head and 8 of 32 experts make %v bytes", got)
	}
	w["lm_head.weight"] = tensor{Shape: []int{10, 5}, Offsets: [2]int{3300, 3350}}
	if got := w.bytesRead(8); got != 850 {
		t.Errorf("an untied head and 8 of 32 experts make %v bytes", got)
	}
}

func TestEachCacheLineIsTouchedOnce(t *testing.T) {
	memory := make([]byte, 4096)
	for _, streams := range []int{1, 2, 4, 8} {
		for line := 0; line < len(memory); line += 64 {
			memory[line] = 1
			if got := touch(memory, streams); got != 1 {
				t.Errorf("%d streams read the line at %d %d times", streams, line, got)
			}
			memory[line] = 0
		}
	}
}

func TestTheSearchKeepsOnlyTheFastestSettingsRunning(t *testing.T) {
	rates := map[string]float64{"a x": 10, "b x": 12, "b y": 11, "b z": 13}
	running := map[string]bool{}
	w := workload{knobs: []knob{{"a", "b"}, {"x", "y", "z"}}, prepare: func(b *bench, settings []string) sampler {
		name := strings.Join(settings, " ")
		running[name] = true
		b.Cleanup(func() { delete(running, name) })
		return func() float64 { return rates[name] }
	}}
	b := &bench{scope: new(scope)}
	if best := b.search(w); best.sample() != 13 || len(running) != 1 || !running["b z"] {
		t.Errorf("%v won, and %v run", best.choices, running)
	}
	if b.unwind(0); len(running) != 0 {
		t.Errorf("%v outlive the row", running)
	}
}
