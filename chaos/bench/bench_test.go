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
