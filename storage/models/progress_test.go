package models

import (
	"testing"
	"time"
)

func TestSpeedIsAMovingAverage(t *testing.T) {
	var meter rateMeter
	now, speed := time.Now(), int64(0)
	for _, phase := range []struct{ from, perSecond int64 }{{1e9, 500}, {2e9, 0}, {0, 20}} {
		for i := range int64(speedSamples) {
			now = now.Add(time.Second)
			speed = meter.observe(now, phase.from+i*phase.perSecond)
		}
		if speed != phase.perSecond {
			t.Errorf("measured %d bytes a second, want %d", speed, phase.perSecond)
		}
	}
}
