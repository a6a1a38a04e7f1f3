package bandwidth

import (
	"sync"
	"testing"
	"time"
)

// size divides evenly into neither pieces nor threads.
const size = 5<<20 + 12345

// clockOf returns a clock on which the passes take the given times. Filling the buffer takes less than any.
func clockOf(durations ...time.Duration) func() time.Time {
	now, steps := time.Unix(0, 0), []time.Duration{time.Hour, time.Millisecond}
	for _, d := range durations {
		steps = append(steps, time.Hour, d)
	}
	return func() time.Time {
		now, steps = now.Add(steps[0]), steps[1:]
		return now
	}
}

func TestTheRateIsThatOfTheFastestPass(t *testing.T) {
	got, err := measure(size, 0, clockOf(time.Second, 2*time.Second, time.Second/4, time.Second/2, time.Minute), scan)
	if got != 4*size || err != nil {
		t.Errorf("got %d bytes a second and %v, want %d", got, err, 4*size)
	}
}

func TestEachPassReadsEveryByteOfWrittenPagesOnce(t *testing.T) {
	for _, threads := range []int{0, 1, 1000} {
		var mu sync.Mutex
		reads, total := map[*byte]int{}, 0
		_, err := measure(size, threads, clockOf(1, 1, 1, 1, 1), func(piece []byte) int {
			mu.Lock()
			defer mu.Unlock()
			if reads[&piece[0]]++; reads[&piece[0]] == 1 {
				total += len(piece)
				checkPiece(t, piece)
			}
			return 0
		})
		if total != size || err != nil {
			t.Errorf("%d threads read %d of %d bytes, with error %v", threads, total, size, err)
		}
		for _, times := range reads {
			if times != passes {
				t.Errorf("%d threads read a piece %d times in %d passes", threads, times, passes)
			}
		}
	}
}

// checkPiece checks that a piece is in real pages, and that scan reads it to the end.
func checkPiece(t *testing.T, piece []byte) {
	for i := 0; i < len(piece); i += 4096 {
		if piece[i] == 0 {
			t.Errorf("the page at %d was never written", i)
			return
		}
	}
	last := len(piece) - 1
	piece[last] = 2
	if got := scan(piece); got != last {
		t.Errorf("the scan stopped at %d, before %d", got, last)
	}
}
