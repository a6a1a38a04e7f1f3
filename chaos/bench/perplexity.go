package main

import (
	"crypto/sha256"
	_ "embed" // For the script and its text.
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

var (
	//go:embed scripts/perplexity.py
	perplexityScript string
	//go:embed texts/tide-gauge.txt
	perplexityText string
)

// measurePerplexity makes one run, since nothing in it varies.
func measurePerplexity(b *bench) {
	sources, kernels := runnerFolders(b)
	score := func(args ...string) string {
		cmd := exec.Command(python(b), append([]string{"-E", "-c", perplexityScript, smallModel.dir(b)}, args...)...)
		cmd.Dir, cmd.Stdin = sources, strings.NewReader(perplexityText)
		return run(b, cmd)
	}

	// Stock MLX takes minutes, so its figure is kept. The Python's path names the versions of its packages.
	inputs := sha256.Sum256([]byte(python(b) + perplexityScript + perplexityText))
	kept := cached(b, filepath.Join(smallModel.dir(b), fmt.Sprintf(".stock-perplexity-%x", inputs[:8])), func(draft string) {
		rig.Check(b, os.WriteFile(draft, []byte(score()), 0o644))
	})
	output, err := os.ReadFile(kept)
	rig.Check(b, err)

	const name = "Perplexity of SmolLM2-135M: "
	stock, tuned := lastNumber(b, string(output)), lastNumber(b, score(kernels))
	b.Logf("    exactly: %v on stock MLX, and %v on exo's kernels", stock, tuned)
	b.record(figures.Figure{Name: name + "stock MLX"}, stock)
	b.record(figures.Figure{Name: name + "exo"}, tuned)
	b.record(figures.Figure{Name: name + "difference", Unit: "%", Target: figures.AtMost(1)}, 100*max(tuned-stock, stock-tuned)/stock)
}

// runnerFolders finds the Python sources and the kernels of the binary under test, by looking at its runner.
func runnerFolders(t rig.T) (sources, kernels string) {
	n := rig.OnLoopback(t).Serve("a")
	args := proc.Args(n.Runner())
	sources, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", n.Runner()))
	flag := slices.Index(args, "--kernel-cache")
	if err != nil || flag < 0 {
		t.Fatalf("this row needs Linux, and a node that uses the CPU kernels")
	}
	n.Stop()
	return sources, args[flag+1]
}

// lastNumber reads a script's result, which libraries may have put warnings before.
func lastNumber(t rig.T, output string) float64 {
	output = strings.TrimSpace(output)
	number, err := strconv.ParseFloat(output[strings.LastIndexByte(output, '\n')+1:], 64)
	rig.Check(t, err)
	return number
}
