package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"exo/chaos/internal/api"
	"exo/chaos/internal/figures"
	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

// measureOverhead finds what the node itself spends on a token, from the runner's pipe to the
// client's socket, with the set-up of each request shared among its tokens.
func measureOverhead(b *bench) {
	const streams, tokensEach = 256, 256
	name := fmt.Sprintf("Stand-in runner, %d streams: ", streams)
	n := rig.OnLoopback(b).Serve("a", standInEngine(b), rig.Env("EXO_CPU_KERNELS", "off"))
	n.AwaitSpare()
	chat := rig.Counting(tokensEach)
	chat.NoLogprobs = true

	b.repeat(func() {
		before := proc.UsageOf(n.Pid()).CPU
		answers := b.askTogether(n.API, slices.Repeat([]api.Chat{chat}, streams))
		spent := proc.UsageOf(n.Pid()).CPU - before
		for _, answer := range answers {
			if len(answer.Text) != tokensEach*len(standInText) {
				b.Fatalf("asked for %d tokens, and got %v", tokensEach, answer)
			}
		}
		b.record(figures.Figure{Name: name + "node's CPU time a token", Unit: "µs"}, float64(spent.Microseconds())/(streams*tokensEach))
	})
}

// standInEngine gives a node an environment that looks complete, and whose Python is this program.
func standInEngine(t rig.T) rig.Option {
	self, err := os.Executable()
	rig.Check(t, err)
	engine := t.TempDir()
	venv := filepath.Join(engine, filepath.Base(filepath.Dir(filepath.Dir(python(t)))))
	rig.Check(t, os.MkdirAll(filepath.Join(venv, "bin"), 0o755))
	rig.Check(t, os.Symlink(self, filepath.Join(venv, "bin", standInName)))
	rig.Check(t, os.WriteFile(filepath.Join(venv, ".complete"), nil, 0o644))
	return rig.Env("EXO_ENGINE_DIR", engine)
}
