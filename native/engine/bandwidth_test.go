package engine_test

import (
	"fmt"
	"testing"

	"exo/native/internal/enginetest"
)

// withFakeClock runs the bandwidth script on a clock that only evaluating a matrix product advances. The fastest
// pass takes a quarter of a second.
const withFakeClock = `
import runpy, time
import mlx.core as mx
now, passes, evaluate = 0.0, iter([1, 2, 0.25, 0.5, 60]), mx.eval
def timed(*arrays):
    global now
    evaluate(*arrays)
    if len(arrays) == 1:
        assert arrays[0].sum().item() == (1 << 24) / 4, "not every weight was read"
        now += next(passes)
mx.eval, time.perf_counter = timed, lambda: now
runpy.run_module("exo_runner.engines.mlx.bandwidth", run_name="__main__")
`

func TestMLXBandwidthIsTheBytesOfTheFastestPass(t *testing.T) {
	e := enginetest.Prepare(t)
	python := e.Command()
	python.Args = []string{python.Path, "-E", "-c", withFakeClock, "cpu"}
	python.Stderr = t.Output()
	if got, err := python.Output(); string(got) != fmt.Sprintln(4<<24) || err != nil {
		t.Errorf("got %q, %v; want %d", got, err, 4<<24)
	}
	if got, err := e.Bandwidth(t.Context()); got <= 0 || err != nil {
		t.Errorf("on the real clock: got %d, %v", got, err)
	}
}
