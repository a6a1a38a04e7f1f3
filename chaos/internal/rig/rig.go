// Package rig runs clusters of real exo processes. Its methods stop the test when they fail, so a
// test that uses them reads as the story that it tells.
package rig

import "time"

// T is the part of [testing.TB] that the rig needs, and that a benchmark program can provide too.
type T interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Failed() bool
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

const (
	// patience bounds every wait. It is far beyond what a busy machine needs, so only a hang meets it.
	patience = 4 * time.Minute
	// setupPatience bounds building the engine and downloading a model.
	setupPatience = time.Hour
)

// Check stops the test on an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// poll reports whether done came true in time. It looks often at first and then less, so timing a
// wait is accurate to about 2% and a long one takes nothing from the processes under test.
func poll(limit time.Duration, done func() bool) bool {
	for start := time.Now(); !done(); {
		waited := time.Since(start)
		if waited > limit {
			return false
		}
		time.Sleep(min(time.Millisecond+waited/50, 100*time.Millisecond))
	}
	return true
}
