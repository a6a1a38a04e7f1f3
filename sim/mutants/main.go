// Mutants shows that the simulator catches bugs. It plants one fault at a time in the core, through
// the Go command's overlay, and wants "go test ./sim" to fail. Run it from the repository's root.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
)

var failedTest = regexp.MustCompile(`(?m)^--- FAIL: (\w+)`)

func main() {
	only := flag.String("only", "", "plant only the faults whose name contains this")
	tests := flag.String("run", "", "run only the tests that match this, such as RandomSearch")
	flag.Parse()

	var caught, missed atomic.Int64
	var running sync.WaitGroup
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	for _, m := range mutants {
		if !strings.Contains(m.name, *only) {
			continue
		}
		cores <- struct{}{}
		running.Go(func() {
			defer func() { <-cores }()
			if test, err := m.try(*tests); err == nil {
				caught.Add(1)
				fmt.Printf("caught  %-52s by %s\n", m.name, test)
			} else {
				missed.Add(1)
				fmt.Printf("MISSED  %-52s %v\n", m.name, err)
			}
		})
	}
	running.Wait()
	fmt.Printf("%d passed, %d failed\n", caught.Load(), missed.Load())
	if missed.Load() > 0 || caught.Load() == 0 {
		os.Exit(1)
	}
}

// source returns the mutant's file with the fault in it.
func (m mutant) source(root string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return nil, err
	}
	if n := strings.Count(string(text), m.right); n != 1 {
		return nil, fmt.Errorf("%s has %q %d times, not once", m.file, m.right, n)
	}
	return []byte(strings.Replace(string(text), m.right, m.wrong, 1)), nil
}

// try returns the test that the fault fails. A mutant that does not compile has shown nothing.
func (m mutant) try(tests string) (string, error) {
	source, err := m.source(".")
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "exo-mutant")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	mutated, overlayFile := filepath.Join(dir, "mutated.go"), filepath.Join(dir, "overlay.json")
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{m.file: mutated}})
	if err = errors.Join(err, os.WriteFile(mutated, source, 0o600), os.WriteFile(overlayFile, overlay, 0o600)); err != nil {
		return "", err
	}

	// The scenarios take seconds and catch most faults, so the long searches come second.
	for _, skip := range []string{"RandomSearch|ThreeHours", ""} {
		output, err := exec.Command("go", "test", "-overlay", overlayFile, "-vet=off", "-failfast",
			"-run", tests, "-skip", skip, "./sim", "-rapid.shrinktime=1ms").CombinedOutput()
		if match := failedTest.FindSubmatch(output); match != nil {
			return string(match[1]), nil
		} else if err != nil {
			return "", fmt.Errorf("%w\n%s", err, output)
		}
	}
	return "", errors.New("every test passes")
}
