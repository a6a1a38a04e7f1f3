package world

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/core/input"
)

// A transcript is a recording of the real runner's messages, which that runner's own tests check.
type transcript struct {
	phases  []cluster.Phase
	jobs    []inference.Job
	outputs map[inference.RequestID][]inference.Output
}

func readTranscript(t *testing.T) transcript {
	data, err := os.ReadFile("../../../testdata/runner/chat.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	said := transcript{outputs: map[inference.RequestID][]inference.Output{}}
	for text := range bytes.Lines(data) {
		var line struct {
			Order  struct{ Job *inference.Job }
			Report struct {
				Beat *struct{ Phase cluster.Phase }
				Step []inference.Output
			}
		}
		if err := json.Unmarshal(text, &line); err != nil {
			t.Fatal(err)
		}
		if line.Order.Job != nil {
			said.jobs = append(said.jobs, *line.Order.Job)
		}
		if line.Report.Beat != nil {
			said.phases = append(said.phases, line.Report.Beat.Phase)
		}
		said.add(line.Report.Step)
	}
	return said
}

func (tr transcript) add(outputs []inference.Output) {
	for _, output := range outputs {
		tr.outputs[output.Request] = append(tr.outputs[output.Request], output)
	}
}

// outline leaves out what only a real model can know.
func outline(outputs []inference.Output) (lines []string) {
	for _, o := range outputs {
		lines = append(lines, fmt.Sprintf("attempt %d at %d: prefill %v, %d tokens, ends %t", o.Attempt, o.Position, o.Prefill, len(o.Tokens), o.Finish != nil))
	}
	return lines
}

func TestSimulatedRunnerFollowsTheRealOnesTranscript(t *testing.T) {
	want, got := readTranscript(t), transcript{outputs: map[inference.RequestID][]inference.Output{}}
	w := New(t, 1)
	w.overhear = func(in input.Input) {
		switch in := in.(type) {
		case input.RunnerBeat:
			got.phases = append(got.phases, in.Phase)
		case input.RunnerStepped:
			got.add(in.Outputs)
		}
	}
	a := w.Cluster("a")[0]
	runner := a.Rank(a.Serve(Model("m", GiB), 1), 0)
	if phases := slices.Compact(got.phases); !slices.Equal(phases, slices.Compact(want.phases)) {
		t.Errorf("started through %v, not %v", phases, want.phases)
	}

	compared := 0
	for _, job := range want.jobs {
		outputs := want.outputs[job.Request]
		finish := outputs[len(outputs)-1].Finish
		if finish == nil || finish.Reason == inference.Rejected {
			continue
		}
		job.Prompt.Messages, job.Prompt.MaxTokens = prompt("hello", finish.PromptTokens, nil), finish.CompletionTokens
		runner.accept(job)
		w.RunUntil("the job ends", func() bool {
			return slices.ContainsFunc(got.outputs[job.Request], func(o inference.Output) bool { return o.Finish != nil })
		})
		if simulated := outline(got.outputs[job.Request]); !slices.Equal(simulated, outline(outputs)) {
			t.Errorf("job %s:\n%q, not\n%q", job.Request, simulated, outline(outputs))
		}
		compared++
	}
	if compared < 3 {
		t.Errorf("compared only %d jobs", compared)
	}
}
