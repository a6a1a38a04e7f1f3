//go:build clients

package chaos

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

const scoredText = "The capital of France is Paris, on the Seine."

func logprobs(t *testing.T, n *rig.Node, model string) []float64 {
	t.Helper()
	reply, err := n.API.Send(http.MethodPost, "/v1/completions",
		fmt.Appendf(nil, `{"model": %q, "prompt": %q, "echo": true, "logprobs": 0, "max_tokens": 0}`, model, scoredText))
	rig.Check(t, err)
	var completion struct {
		Choices []struct {
			Logprobs struct {
				Values []float64 `json:"token_logprobs"`
			}
		}
	}
	rig.Check(t, json.Unmarshal(reply, &completion))
	return completion.Choices[0].Logprobs.Values
}

func distance(a, b []float64) (sum float64) {
	for i := range a {
		sum += math.Abs(a[i] - b[i])
	}
	return sum
}

// writeAdapter makes a random one, and returns the log probabilities that mlx-lm gives scoredText with it.
func writeAdapter(t *testing.T, folder string) (logprobs []float64) {
	script := exec.CommandContext(t.Context(), rig.Fetch(t, rig.Model), "-B", "evaluation/adapter.py", rig.ModelDir(t, rig.Model), rig.Model, folder, scoredText)
	script.Stderr = t.Output()
	printed, err := script.Output()
	rig.Check(t, err)
	rig.Check(t, json.Unmarshal(printed, &logprobs))
	return logprobs
}

// The adapter is a folder on a node that runs nothing.
func TestAnAdapterIsChosenForEachRequestWholeSplitAndThroughACrash(t *testing.T) {
	skipUnlessMLX(t)
	folder := filepath.Join(t.TempDir(), "pirate")
	want := writeAdapter(t, folder)

	c := rig.OnLoopback(t)
	for _, name := range []string{"a", "b", "c"} {
		c.Start(name)
		c.Settle()
	}
	front := c.Start("front", rig.Args("--no-worker", folder))
	id, _ := front.AwaitReady()
	adapter := front.AwaitLog(`local/pirate-\w+`)[0]
	for _, layout := range []api.Placement{{}, {MinNodes: 3, Sharding: "Tensor"}, {MinNodes: 2, Sharding: "Pipeline"}} {
		if layout.Model = rig.Model; layout.MinNodes > 0 {
			front.Delete(id)
			front.PlaceAs(layout)
			id, _ = front.AwaitReady()
		}
		base, adapted := logprobs(t, front, rig.Model), logprobs(t, front, adapter)
		t.Logf("%+v: %.3f from mlx-lm with the adapter, and %.3f without", layout, distance(adapted, want), distance(base, want))
		if distance(adapted, want) > distance(base, want)/5 || distance(logprobs(t, front, rig.Model), base) > distance(base, want)/5 {
			t.Error("the adapter's effect is wrong, or outlasts its request")
		}
	}

	chat := rig.Counting(60)
	chat.Model = rig.Model + "+" + adapter
	undisturbed := front.Ask(chat)
	for _, name := range []string{chat.Model, adapter} {
		aliased, exo := chat, commandLine(t, front)
		exo(0, "", "alias pirate "+name, "pirate is now "+name)
		aliased.Model = "pirate"
		rig.Check(t, front.Ask(aliased).Differs(undisturbed))
		exo(0, "", "show pirate --template", "<|im_start|>")
		exo(0, "Hi", "chat pirate --max-tokens 1")
		for _, list := range []string{"/v1/models", "/api/tags"} {
			if reply, err := front.API.Send(http.MethodGet, list, nil); err != nil || !strings.Contains(string(reply), `"name":"pirate`) {
				t.Errorf("%s gives %s, %v", list, reply, err)
			}
		}
	}
	for rank := range 2 {
		_, instance := front.AwaitReady()
		kill := sync.OnceFunc(func() { c.Holder(instance.Ranks[rank]).SignalRunner(syscall.SIGKILL) })
		got, err := front.API.Stream(t.Context(), chat, func(sofar api.Answer) {
			if len(sofar.Tokens) >= 5 {
				kill()
			}
		})
		rig.Check(t, err)
		rig.Check(t, got.Differs(undisturbed))
	}
	if front.Metric("exo_resumed_requests_total") == 0 {
		t.Error("no request was resumed")
	}
}

func skipUnlessMLX(t *testing.T) {
	if strings.Contains(rig.Model, ":") {
		t.Skip("this needs MLX")
	}
}

func TestAnAdapterIsPulledFromTheFolderOfANodeThatDownloadsNothing(t *testing.T) {
	skipUnlessMLX(t)
	c := rig.OnLoopback(t)
	laptop := c.Start("laptop", rig.Args("--no-worker"))
	c.Start("worker", rig.Downloading(), rig.Env("HF_ENDPOINT", "http://127.0.0.1:1"))
	c.Settle()
	folder := filepath.Join(t.TempDir(), "pirate")
	writeAdapter(t, folder)
	if said := laptop.MustExo("pull", folder); !strings.Contains(said, "local/pirate") {
		t.Errorf("it says %q", said)
	}
}
