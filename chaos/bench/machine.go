package main

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"exo/chaos/internal/rig"
)

// cores is how many threads exo and its peers get. It follows this process's affinity and quota.
func cores() int { return runtime.GOMAXPROCS(0) }

// twoCores returns the first two cores on which this process may run.
func twoCores(t rig.T) (first, second int) {
	var allowed []int
	for span := range strings.SplitSeq(status(t, os.Getpid(), "Cpus_allowed_list"), ",") {
		var low, high int
		_, _ = fmt.Sscanf(span, "%d-%d", &low, &high) // A single core leaves high at zero.
		for core := low; core <= max(low, high); core++ {
			allowed = append(allowed, core)
		}
	}
	if len(allowed) < 2 {
		t.Fatalf("this row needs two cores")
	}
	return allowed[0], allowed[1]
}

// peakBytes returns the most memory that a process has had resident.
func peakBytes(t rig.T, pid int) float64 {
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(status(t, pid, "VmHWM"), " kB"), 64)
	rig.Check(t, err)
	return kibibytes * 1024
}

// status returns a field of what Linux says about a process.
func status(t rig.T, pid int, field string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		t.Fatalf("this row needs Linux: %v", err)
	}
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// ballast is far larger than a processor's caches. It is filled, because untouched pages are all one page.
var ballast = sync.OnceValue(func() []byte { return bytes.Repeat([]byte{1}, 1<<30) })

// bandwidth returns the bytes a second that all cores read from memory, at best. Searching for a byte
// that is not there is a read in vector code.
func bandwidth() (best float64) {
	const tries = 8
	memory := ballast()
	for range tries {
		var readers sync.WaitGroup
		start := time.Now()
		for share := range slices.Chunk(memory, len(memory)/cores()+1) {
			readers.Go(func() { runtime.KeepAlive(bytes.IndexByte(share, 0)) })
		}
		readers.Wait()
		best = max(best, float64(len(memory))/time.Since(start).Seconds())
	}
	return best
}
