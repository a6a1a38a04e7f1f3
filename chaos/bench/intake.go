package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"exo/chaos/internal/api"
	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

const (
	schemaBytes, promptBytes = 50_000, 1_000_000
	// undisturbed is how long a stream runs alone, to show its usual gap.
	undisturbed = 2 * time.Second
)

// measureIntake measures a stream's gaps while other requests are parsed, tokenized and admitted.
func measureIntake(b *bench) {
	n := b.serve(plain...)
	record := func(what string, disturb func()) {
		other := b.startBystander(n)
		time.Sleep(undisturbed)
		from := time.Now()
		disturb()
		to := time.Now()
		other.dismiss()
		excess := excessGap(other.arrivals(b), from, to)
		b.record(figures.Figure{Name: "Intake of " + what + ": time", Unit: "s"}, to.Sub(from).Seconds())
		b.record(figures.Figure{Name: "Intake of " + what + ": another stream's longest gap, over its usual", Unit: "s", Target: figures.AtMost(0.5)}, excess.Seconds())
		awaitRest(n)
	}
	long := b.chat(1, api.Message{Role: "user", Content: words(promptBytes)[:promptBytes]})
	b.repeat(func() {
		constrained := b.chat(1, api.Message{Role: "user", Content: "Fill in the form."})
		constrained.ResponseFormat = newFormat()
		record("a 50 kB schema", func() {
			stream, err := n.API.Begin(context.Background(), constrained)
			rig.Check(b, err)
			rig.Check(b, stream.Close())
		})
		// A chat may be refused by its size alone, but a count has to tokenize it.
		record("a 1 MB prompt", func() {
			_, err := n.API.Complete(long)
			if failed, ok := errors.AsType[*api.StatusError](err); !ok || !strings.Contains(failed.Body, "context_length_exceeded") {
				b.Fatalf("a prompt beyond the context gives %v", err)
			}
			if tokens, err := n.API.CountTokens(long); err != nil || tokens < promptBytes/8 {
				b.Fatalf("the prompt counts %d tokens (%v)", tokens, err)
			}
		})
	})
}

// terms are long words of one token each, since the schema is in the prompt and has to fit the context.
var terms = strings.Fields(`responsibilities characteristics recommendations communications infrastructure transportation
	administration representation implementation understanding international environmental opportunities relationships
	organizations investigation collaboration consciousness sustainability approximately`)

// newFormat returns a schema of schemaBytes that no runner has compiled before.
func newFormat() json.RawMessage {
	phrase := func(count int) string {
		chosen := make([]string, count)
		for i := range chosen {
			chosen[i] = terms[rand.IntN(len(terms))]
		}
		return strconv.Quote(strings.Join(chosen, " "))
	}
	var properties, required []string
	for i, size := 0, 0; size < schemaBytes; i++ {
		name, kind := phrase(6), fmt.Sprintf(`{"enum":[%s,%s,%s,%s]}`, phrase(8), phrase(8), phrase(8), phrase(8))
		switch i % 4 {
		case 0:
			kind = fmt.Sprintf(`{"type":"array","maxItems":%d,"items":%s}`, 2+i, kind)
		case 1:
			kind = fmt.Sprintf(`{"anyOf":[{"type":"string","pattern":"^[A-Z]{2,%d}$"},%s]}`, 2+i, kind)
		}
		properties, required, size = append(properties, name+":"+kind), append(required, name), size+2*len(name)+len(kind)+3
	}
	return fmt.Appendf(nil, `{"type": "json_schema", "json_schema": {"name": "form", "strict": true, "schema":
		{"type": "object", "additionalProperties": false, "properties": {%s}, "required": [%s]}}}`,
		strings.Join(properties, ", "), strings.Join(required, ", "))
}

// excessGap returns by how much a stream's longest gap in a period exceeds its median gap before.
// The last gap is cut off at the period's end, since a prefill may follow.
func excessGap(arrivals []time.Time, from, to time.Time) time.Duration {
	first, _ := slices.BinarySearchFunc(arrivals, from, time.Time.Compare)
	last, _ := slices.BinarySearchFunc(arrivals, to, time.Time.Compare)
	var gaps []float64
	for i := 1; i < max(first, 2); i++ {
		gaps = append(gaps, float64(arrivals[i].Sub(arrivals[i-1])))
	}
	longest := longestGap(append(slices.Clone(arrivals[first-1:last]), to))
	return max(longest-time.Duration(figures.Median(gaps)), 0)
}
