package main

import (
	"log"
	"os"
	"runtime"
	"slices"

	"exo/chaos/internal/rig"
)

// attempt runs f as the testing package runs a test, and reports whether it succeeded.
func attempt(f func(*scope)) bool {
	t := new(scope)
	ended, returned := make(chan struct{}), false
	go func() {
		defer close(ended)
		f(t)
		returned = true
	}()
	<-ended
	t.failed = t.failed || !returned // Another scope may have stopped f.
	t.unwind(0)
	return !t.failed
}

// A scope is a [rig.T] outside any test.
type scope struct {
	cleanups []func()
	failed   bool
}

func (*scope) Helper()                         {}
func (s *scope) Cleanup(f func())              { s.cleanups = append(s.cleanups, f) }
func (s *scope) Failed() bool                  { return s.failed }
func (*scope) Logf(format string, args ...any) { log.Printf(format, args...) }

func (s *scope) Fatalf(format string, args ...any) {
	s.failed = true
	s.Logf(format, args...)
	runtime.Goexit()
}

// unwind runs all but the first keep cleanups, the latest first.
func (s *scope) unwind(keep int) {
	for _, cleanup := range slices.Backward(s.cleanups[keep:]) {
		cleanup()
	}
	s.cleanups = s.cleanups[:keep]
}

func (s *scope) TempDir() string {
	dir, err := os.MkdirTemp("", "exo-bench-")
	rig.Check(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
