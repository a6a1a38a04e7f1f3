package main

import (
	"log"
	"os"
	"runtime"
	"slices"

	"exo/chaos/internal/rig"
)

// attempt runs f as the testing package runs a test, and reports whether it succeeded.
func attempt(f func(rig.T)) bool {
	t := new(scope)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		f(t)
	}()
	<-ended
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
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

func (s *scope) TempDir() string {
	dir, err := os.MkdirTemp("", "exo-bench-")
	rig.Check(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
