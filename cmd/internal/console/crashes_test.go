package console

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

var crashes = map[string]func(){
	"panic: a broken invariant": func() { panic("a broken invariant") },
	"nil pointer dereference":   func() { _ = *(*os.File)(nil) },
	"unlock of unlocked mutex":  func() { new(sync.Mutex).Unlock() }, // A fatal error, and no panic.
}

func TestACrashEndsWithASignalAndLeavesItsTrace(t *testing.T) {
	if logPath := os.Getenv("CRASH_LOG"); logPath != "" {
		c, err := Open(logPath, 0, false)
		if err != nil {
			t.Fatal(err)
		}
		c.KeepCrashes()
		c.Flush()
		go crashes[os.Getenv("CRASH")]()
		select {}
	}

	dir := t.TempDir()
	for i := range keptCrashes {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("crash-2001010%d.log", i)), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	runs := 0
	for crash := range crashes {
		child := exec.Command(os.Args[0], "-test.run", t.Name())
		child.Env = append(os.Environ(), "CRASH_LOG="+filepath.Join(dir, "exo.log"), "CRASH="+crash)
		output, _ := child.CombinedOutput()
		if status := child.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGABRT {
			t.Fatalf("%s: %v: %s", crash, child.ProcessState, output)
		}
		if trace, _ := os.ReadFile(filepath.Join(dir, crashFile)); !strings.Contains(string(trace), "crashes_test.go") || !strings.Contains(string(output), crash) {
			t.Errorf("%s: the trace is %q", crash, trace)
		}
		if told := strings.Contains(string(output), "crashed when it last ran"); told != (runs > 0) {
			t.Errorf("after %d crashes: %s", runs, output)
		}
		runs++
	}
	if traces, _ := filepath.Glob(filepath.Join(dir, "crash-*")); len(traces) != keptCrashes || filepath.Base(traces[0]) != "crash-20010102.log" {
		t.Errorf("the traces are %q", traces)
	}
}
