package node

import (
	"golang.org/x/sys/unix"

	"exo/core/mono"
)

// now reads a monotonic clock that runs on while the machine sleeps. Go's own stops, which would
// hide from the core that a laptop's lid has been closed.
func now() mono.Time {
	var t unix.Timespec
	if err := unix.ClockGettime(wakefulClock, &t); err != nil {
		panic(err) // Every supported system has this clock.
	}
	return mono.Time(t.Nano())
}
