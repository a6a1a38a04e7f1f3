package sim

import (
	"runtime/debug"
	"testing"
)

func TestMain(m *testing.M) {
	// A world keeps a few megabytes and throws away gigabytes, so the default would collect all the time.
	debug.SetGCPercent(800)
	m.Run()
}
