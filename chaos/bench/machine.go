package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"

	"exo/chaos/internal/rig"
)

// cores is how many threads exo and its peers get. It follows this process's affinity and quota.
func cores() int { return runtime.GOMAXPROCS(0) }

// processor names the CPU. A virtual machine may give only a brand, so the generation follows it.
func processor() string {
	all, err := cpu.Info()
	if err != nil || len(all) == 0 {
		return "An unknown " + runtime.GOARCH + " processor"
	}
	return fmt.Sprintf("%s (family %s, model %s)", all[0].ModelName, all[0].Family, all[0].Model)
}

// busy reports whether other work takes over a quarter of the machine.
func busy(t rig.T) bool {
	used, err := cpu.Percent(time.Second/2, false)
	rig.Check(t, err)
	return used[0] > 25
}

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
