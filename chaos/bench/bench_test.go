package main

import (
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
