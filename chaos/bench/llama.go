package main

import (
	_ "embed" // For the converter.
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"exo/chaos/internal/rig"
)

//go:embed scripts/to_gguf.py
var toGGUF string

// llama is the source folder of llama.cpp, or empty if there is none to compare with.
type llama string

func (l *llama) locate(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	*l = llama(dir)
	_, err = exec.LookPath(l.command("llama-bench").Path)
	return err
}

func (l llama) command(name string, args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(string(l), "build", "bin", name), args...)
}

// gguf returns the model with every matrix in Q4_0, which has as many bits a weight as our copy.
func (b *bench) gguf() string {
	return cached(b, rig.ModelDir(b, b.model.name()+"-Q4_0.gguf"), func(draft string) {
		wide := draft + "-f16"
		convert := exec.Command(python(b), "-c", toGGUF, b.model.originalDir(b), wide)
		convert.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(string(b.llama), "gguf-py"))
		run(b, convert)
		run(b, b.llama.command("llama-quantize", "--pure", wide, draft, "Q4_0"))
	})
}

// A sampler measures a rate, in tokens a second, each time that it is called.
type sampler func() float64

// A workload prepares llama.cpp for some work, with flash attention "on" or "off".
type workload func(flash string) sampler

// rival returns a function that has llama.cpp do a workload, and records its rate and ours against
// it. The first run tries flash attention on and off, and the faster stays.
func (b *bench) rival(name string, g goal, prepare workload) (compare func(ours float64)) {
	if b.llama == "" {
		return func(float64) {}
	}
	chosen, other := prepare("on"), prepare("off")
	return func(ours float64) {
		theirs := chosen()
		if other != nil {
			without := other()
			b.Logf("    llama.cpp makes %.3g tokens/s with flash attention, and %.3g without", theirs, without)
			if without > theirs {
				chosen, theirs = other, without
			}
			other = nil
		}
		b.recordRate(name+": llama.cpp", theirs)
		b.recordRatio(name+": against llama.cpp", ours/theirs, g)
	}
}

func (b *bench) llamaDecode(context int, args ...string) workload {
	return b.llamaBench("--n-gen", b.lengths.answer, append(args, "--n-prompt", "0", "--n-depth", strconv.Itoa(context))...)
}

// llamaPrefill leaves out the warm-up, which would prefill the whole prompt once more in every run.
func (b *bench) llamaPrefill(tokens int) workload {
	return b.llamaBench("--n-prompt", tokens, "--n-gen", "0", "--no-warmup")
}

// llamaOverRPC decodes with half of the layers on a server. llama.cpp counts the head among them.
func (b *bench) llamaOverRPC(flash string) sampler {
	server := startServer(b, b.llama.command("ggml-rpc-server", "--threads", strconv.Itoa(cores())))
	return b.llamaDecode(b.lengths.context, "--rpc", server, "--n-gpu-layers", strconv.Itoa(b.model.shape(b).Layers/2))(flash)
}

// llamaBench gives one llama-bench a test for each run, and keeps it stopped while others have the
// cores. So it fills its context only once, and the runs still alternate. The signal reaches it in
// the delay before its next test.
func (b *bench) llamaBench(lengthFlag string, length int, args ...string) workload {
	tests := strings.Join(slices.Repeat([]string{strconv.Itoa(length)}, b.runs), ",")
	return func(flash string) sampler {
		p := start(b, b.llama.command("llama-bench", slices.Concat(args, b.llamaSettings(flash),
			[]string{lengthFlag, tests, "--repetitions", "1", "--delay", "1", "--output", "jsonl"})...))
		p.Signal(syscall.SIGSTOP)
		taken := 0
		return func() float64 {
			p.Signal(syscall.SIGCONT)
			defer p.Signal(syscall.SIGSTOP)
			p.await("a result", func() bool { return len(results(p.Output(), "avg_ts")) > taken })
			taken++
			return results(p.Output(), "avg_ts")[taken-1]
		}
	}
}

func (b *bench) llamaBatch(flash string) sampler {
	prompt, answer := b.lengths.batchPrompt, b.lengths.batchAnswer
	args := strings.Fields(fmt.Sprintf("-npl %d -npp %d -ntg %d --ctx-size %d --output-format jsonl", clients, prompt, answer, clients*(prompt+answer)))
	return func() float64 {
		output := run(b, b.llama.command("llama-batched-bench", append(b.llamaSettings(flash), args...)...))
		rates := results(output, "speed_tg")
		if len(rates) != 1 {
			b.Fatalf("llama-batched-bench gave %d results:\n%s", len(rates), output)
		}
		return rates[0]
	}
}

func (b *bench) llamaSettings(flash string) []string {
	return []string{"--model", b.gguf(), "--threads", strconv.Itoa(cores()), "--flash-attn", flash}
}

// results picks a number out of each line of JSON among a tool's logs.
func results(output, key string) (numbers []float64) {
	for line := range strings.Lines(output) {
		var result map[string]any
		if json.Unmarshal([]byte(line), &result) != nil {
			continue
		}
		if number, ok := result[key].(float64); ok {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
