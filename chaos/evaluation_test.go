//go:build clients

package chaos

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"exo/chaos/internal/rig"
)

type evaluation struct {
	Accuracy float64
	Scores   []float64
}

func TestLMEvalScoresAsMLXLMDoesWholeSplitAndThroughACrash(t *testing.T) {
	skipUnlessMLX(t)
	model := rig.Model
	python, home := rig.PythonWith(t, "evaluation/requirements.txt"), t.TempDir()
	evaluate := func(meanwhile func(), server ...string) (result evaluation) {
		var out bytes.Buffer
		score := exec.CommandContext(t.Context(), python, append([]string{"-B", "evaluation/score.py", rig.ModelDir(t, model)}, server...)...)
		score.Env = append(os.Environ(), "HF_HOME="+home, "HF_HUB_OFFLINE=1", "HF_DATASETS_OFFLINE=1", "NO_PROXY=127.0.0.1", "TQDM_DISABLE=1")
		score.Stdout, score.Stderr = &out, t.Output()
		rig.Check(t, score.Start())
		meanwhile()
		rig.Check(t, score.Wait())
		lines := bytes.Split(bytes.TrimSpace(out.Bytes()), []byte("\n"))
		rig.Check(t, json.Unmarshal(lines[len(lines)-1], &result))
		return result
	}
	want := evaluate(func() {})
	compare := func(layout string, got evaluation) {
		if len(got.Scores) != len(want.Scores) || got.Accuracy != want.Accuracy || want.Accuracy < 0.5 {
			t.Fatalf("%s: got %v, want %v", layout, got, want)
		}
		worst := 0.0
		for i := range want.Scores {
			worst = max(worst, math.Abs(got.Scores[i]-want.Scores[i]))
		}
		// exo keeps KV in 16 bits, and some processors also multiply in bfloat16.
		if t.Logf("%s: accuracy %.3f, log-likelihoods within %.4f", layout, got.Accuracy, worst); worst > 0.25 {
			t.Errorf("%s: got %v, want %v", layout, got, want)
		}
	}

	whole := rig.OnLoopback(t).Serve("whole")
	compare("whole", evaluate(func() {}, model, whole.API.URL))
	whole.Stop()

	c := rig.OnLoopback(t)
	a, _ := c.Pipeline()
	_, instance := a.AwaitReady()
	crash := func() {
		c.Await("the first requests", func() bool { return a.Metric("exo_generation_tokens_total") > 0 })
		c.Holder(instance.Ranks[1]).SignalRunner(syscall.SIGKILL)
	}
	compare("split", evaluate(crash, model, a.API.URL))
	if a.Metric("exo_resumed_requests_total") == 0 {
		t.Log("no request was in flight at the crash")
	}
}
