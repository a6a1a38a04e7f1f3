package main

import (
	"os"
	"os/exec"
	"path/filepath"

	"exo/chaos/internal/figures"
	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

const (
	originalModel  = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
	quantizedModel = "local/SmolLM2-1.7B-Instruct-4bit"

	tunedTokens = 64
	// Stock MLX takes seconds for each token, of the prompt too, and hardly varies.
	stockTokens = 4
)

func measureDecode(t rig.T, table *figures.Table) {
	quantize(t)
	tuned := decodeRate(t, tunedTokens)
	stock := decodeRate(t, stockTokens, rig.Env("EXO_CPU_KERNELS", "off"))

	const name = "Decode through HTTP, SmolLM2-1.7B 4-bit: "
	table.Add(figures.Figure{Name: name + "exo", Unit: "tokens/s"}, tuned)
	table.Add(figures.Figure{Name: name + "stock MLX", Unit: "tokens/s"}, stock)
	table.Add(figures.Figure{Name: name + "ratio", Unit: "×", Target: figures.AtLeast(40)}, tuned/stock)
}

// decodeRate times an answer from its first token to its last, which leaves out the prefill.
func decodeRate(t rig.T, tokens int, options ...rig.Option) float64 {
	n := rig.OnLoopback(t).Start("a", append(options, rig.Args(quantizedModel))...)
	defer n.Stop()
	n.AwaitReady()
	n.AwaitSpare() // Its imports would compete for the cores.

	chat := rig.Counting(tokens)
	chat.Model = quantizedModel
	answer := n.Ask(chat)
	if len(answer.Tokens) != tokens {
		t.Fatalf("asked for %d tokens, and got %v", tokens, answer)
	}
	return float64(tokens-1) / answer.Tokens[tokens-1].Arrived.Sub(answer.Tokens[0].Arrived).Seconds()
}

// quantize puts the 4-bit copy among the cached models, unless it is there.
func quantize(t rig.T) {
	dir := rig.ModelDir(t, quantizedModel)
	if _, err := os.Stat(dir); err == nil {
		return
	}
	t.Logf("fetching %s (3.4 GB) and making a 4-bit copy, once", originalModel)
	python := rig.Fetch(t, originalModel)

	// The copy gets its name only when it is whole.
	scratch, err := os.MkdirTemp(filepath.Dir(dir), ".quantizing-")
	rig.Check(t, err)
	defer func() { _ = os.RemoveAll(scratch) }()
	draft := filepath.Join(scratch, "model")
	convert, err := proc.Start(exec.Command(python, "-m", "mlx_lm", "convert", "-q", "--hf-path", rig.ModelDir(t, originalModel), "--mlx-path", draft))
	rig.Check(t, err)
	if convert.ExitCode() != 0 {
		t.Fatalf("mlx_lm convert failed:\n%s", convert.Output())
	}
	rig.Check(t, os.Rename(draft, dir))
}
