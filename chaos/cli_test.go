//go:build clients

package chaos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"exo/chaos/internal/hub"
	"exo/chaos/internal/rig"
)

// commandLine runs commands beside a node. Each has to give the status, and print the words.
func commandLine(t *testing.T, node *rig.Node) func(status int, stdin, line string, words ...string) (stdout string) {
	return func(status int, stdin, line string, words ...string) string {
		t.Helper()
		cmd := node.Command(strings.Fields(line)...)
		var errs strings.Builder
		cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &errs
		out, _ := cmd.Output()
		for _, word := range append(words, "") {
			if got := cmd.ProcessState.ExitCode(); got != status || !strings.Contains(string(out)+errs.String(), word) {
				t.Fatalf("exo %s: want status %d and %q, got %d and:\n%s%s", line, status, word, got, out, &errs)
			}
		}
		return string(out)
	}
}

func TestFromTwoNodesToAChatByTheCommandLine(t *testing.T) {
	c := rig.OnLoopback(t)
	key := rig.NewKey(t)
	a, b := c.Start("a", rig.Keyed(key)), c.Start("b", rig.Keyed(key), rig.WithoutModels())
	c.Settle()
	exo := commandLine(t, a)

	c.Await("the model to be listed", func() bool { return strings.Contains(exo(0, "", "models"), rig.Model) })
	exo(0, "", "status", "2 nodes, 0 instances", "loopback")
	exo(0, "", "models --fits smollm2", rig.Model)
	exo(0, "", "plan "+rig.Model, "one node", "pipeline over 2 nodes", "← chosen", "9 attention heads")
	exo(0, "", "load "+rig.Model+" --node "+a.ID+" --node "+b.ID, "ready", "pipeline over 2 nodes")
	exo(0, "", "load "+rig.Model+" --nodes 2")
	exo(0, "", "status", "1 instance.")
	if answer := exo(0, "What is the capital of France?", "chat --temperature 0 --max-tokens 12"); !strings.HasPrefix(answer, "The capital of France is Paris") {
		t.Errorf("the answer is %q", answer)
	}
	exo(1, "", "rm "+rig.Model, "is loaded")
	exo(0, "", "unload "+rig.Model, "unloaded")

	var bench struct {
		Layouts []struct {
			Decode float64 `json:"decode_tokens_per_second"`
		}
	}
	rig.Check(t, json.Unmarshal([]byte(exo(0, "", "bench "+rig.Model+" --prompt-tokens 8 --tokens 4 --runs 1 --json")), &bench))
	if len(bench.Layouts) != 2 || bench.Layouts[0].Decode <= 0 || bench.Layouts[1].Decode <= 0 {
		t.Errorf("bench gives %+v", bench)
	}
	exo(0, "", "status", "0 instances")

	exo(0, "Hello", "chat "+rig.Model+" --max-tokens 1")
	exo(0, "", "load "+rig.Model+" --json", `"on_demand": false`)
	exo(0, "", "status", "1 instance.")

	exo(0, "", "rm --force "+rig.Model, "deleted", "read-only")
	if _, err := os.Stat(filepath.Join(b.Home, "models", strings.ReplaceAll(rig.Model, "/", "--"))); err == nil {
		t.Error("b still has the model")
	}
	exo(0, "", "doctor", "MLX installed", "all 2 nodes reach each other")
	a.Stop()
	exo(3, "", "status", `"exo run"`)
}

func TestChatDownloadsAndLoadsItsModel(t *testing.T) {
	mirror, err := hub.Serve(rig.Model, rig.ModelDir(t, rig.Model))
	rig.Check(t, err)
	t.Cleanup(mirror.Close)
	mirror.Release()
	node := rig.OnLoopback(t).Start("a", rig.Downloading(), rig.Env("HF_ENDPOINT", mirror.URL), rig.Env("HF_TOKEN", "not-the-developers"))
	commandLine(t, node)(0, "What is the capital of France?", "chat "+rig.Model+" --temperature 0 --max-tokens 12", "Paris")
}

func TestTheCommandLineQuantizesTheKVCache(t *testing.T) {
	exo := commandLine(t, rig.OnLoopback(t).Start("a"))
	for _, bits := range []string{"8", "4"} {
		exo(0, "", "load "+rig.Model+" --kv-bits "+bits, bits+"-bit KV cache")
		exo(0, "What is the capital of France?", "chat "+rig.Model+" --max-tokens 16 --temperature 0", "Paris")
	}
	exo(0, "", "status", "1 instance.", "4-bit KV cache")
}

func TestTheCommandLineSetsAContextThatIsEnforced(t *testing.T) {
	exo := commandLine(t, rig.OnLoopback(t).Start("a"))
	long, chat := strings.Repeat("word ", 100), "chat "+rig.Model+" --max-tokens 1"

	exo(0, "", "load "+rig.Model+" --context 64", "context of 64 tokens")
	exo(1, long, chat, "64")
	exo(0, "Hello", chat)
	exo(0, "", "load "+rig.Model+" --context 512", "context of 512 tokens")
	exo(0, long, chat)
	exo(1, "", "load "+rig.Model+" --context 1000000", "at most 8192")
	exo(0, "", "status", "1 instance.", "context of 512 tokens")
}
