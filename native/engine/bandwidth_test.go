package engine_test

import (
	"testing"

	"exo/native/engine"
	"exo/native/internal/enginetest"
)

func TestBandwidthIsMeasuredOnceThereIsAnEngine(t *testing.T) {
	if got, err := engine.New(engine.Config{Dir: t.TempDir()}).Bandwidth(t.Context()); got != 0 || err != nil {
		t.Errorf("without one: got %d, %v", got, err)
	}
	if got, err := enginetest.Prepare(t).Bandwidth(t.Context()); got <= 0 || err != nil {
		t.Errorf("with one: got %d, %v", got, err)
	}
}
