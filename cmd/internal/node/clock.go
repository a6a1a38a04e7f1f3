package node

import (
	"golang.org/x/sys/unix"

	"exo/core/mono"
)

// now reads a monotonic clock that keeps running during suspend. Go's clock stops, which would hide a
// closed laptop lid from the core.
func now() mono.Time {
	var t unix.Timespec
	if err := unix.ClockGettime(suspendAwareClock, &t); err != nil {
		panic(err) // Every supported system has this clock.
	}
	return mono.Time(t.Nano())
}
