package bandwidth

import "testing"

func TestMemoryIsSlowerThanACacheAndFasterThanADisk(t *testing.T) {
	for _, threads := range []int{0, 1, 1000} {
		got, err := OfCPU(threads)
		if t.Logf("%d threads read %d MB/s", threads, got/1e6); err != nil || got < 1e6 || got > 1e13 {
			t.Errorf("got %d, %v", got, err)
		}
	}
}
