//go:build clients

package chaos

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/browser"
	"exo/chaos/internal/hub"
	"exo/chaos/internal/rig"
)

// runaway starts a long answer, and returns once it flows. Its error comes when it has ended.
func runaway(t *testing.T, client api.Client) <-chan error {
	flowing, ended := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		defer close(flowing)
		_, err := client.Stream(t.Context(), rig.Counting(8000), func(sofar api.Answer) {
			if len(sofar.Tokens) > 2 && len(flowing) == 0 {
				flowing <- struct{}{}
			}
		})
		ended <- err
	}()
	<-flowing
	return ended
}

func TestAliasesByTheCommandLineOutliveTheirNodes(t *testing.T) {
	c := rig.OnLoopback(t)
	a, b := c.Start("a"), c.Start("b", rig.WithoutModels())
	c.Settle()
	b.AwaitCopyOn(a)
	commandLine(t, a)(0, "", "alias gpt-4o "+rig.Model+" --temperature 0 --max-tokens 3 --context 100 --system Answer.", "gpt-4o is now "+rig.Model)
	a.Kill()
	b.Kill()
	b.Start()
	a.Start()
	c.Settle()
	b.AwaitCopyOn(a)

	exo := commandLine(t, b)
	exo(0, "", "models gpt", rig.Model, "gpt-4o")
	exo(0, "", "show GPT-4o", rig.Model, "100 tokens", "max_tokens 3", "Answer.")
	exo(0, "", "show gpt-4o --template", "<|im_start|>")
	exo(0, "What is the capital of France?", "chat gpt-4o --json", `"content": "The capital of"`, `"prompt_tokens": 23`)
	exo(0, "What is the capital of France?", "chat gpt-4o --max-tokens 12", "Paris")
	exo(1, strings.Repeat("word ", 100), "chat gpt-4o", "allows a context of 100")
	exo(0, "Count to 500.", `chat gpt-4o --max-tokens 20 --format {"const":{"n":1}}`, `"n":`)
	seeded := "chat " + rig.Model + " --temperature 2 --max-tokens 8 --seed "
	if first := exo(0, "Hi", seeded+"1"); first != exo(0, "Hi", seeded+"1") || first == exo(0, "Hi", seeded+"2") {
		t.Error("the seed does not choose the answer")
	}
	exo(0, "", "bench gpt-4o --node "+a.ID+" --node "+b.ID+" --prompt-tokens 8 --tokens 2 --runs 1", "Fastest")

	// A card that has only defaults applies, and one that is wrong is reported.
	cards := filepath.Join(b.Home, "custom_model_cards")
	rig.Check(t, os.MkdirAll(cards, 0o700))
	rig.Check(t, os.WriteFile(filepath.Join(cards, "a.toml"), fmt.Appendf(nil, "model_id = %q\nsampling_defaults.top_k = 7", rig.Model), 0o600))
	rig.Check(t, os.WriteFile(filepath.Join(cards, "b.toml"), []byte(`model_id = "me/mine"`), 0o600))
	c.Await("the cards to be read", func() bool {
		return strings.Contains(a.MustExo("show", "gpt-4o"), "top_k 7") && strings.Contains(b.MustExo("status"), "b.toml: storage_size is missing")
	})
}

func TestTheCommandLineFindsAndEndsAnotherNodesRequest(t *testing.T) {
	c := rig.OnLoopback(t)
	a, b := c.Serve("a"), c.Start("b", rig.Args("--no-worker"))
	c.Settle()
	ann, bob := b.API, a.API
	ann.Key, bob.Key = a.MustExo("api-key", "create", "ann"), a.MustExo("api-key", "create", "bob")
	follower, err := a.Spawn(a.Command("logs", b.ID, "--follow"))
	rig.Check(t, err)
	defer follower.Signal(syscall.SIGKILL)
	ended := runaway(t, ann)

	var listed struct {
		Requests []struct {
			ID, Key, Node string
			Prompt        int `json:"prompt_tokens"`
			Tokens        int `json:"generation_tokens"`
		}
	}
	rig.Check(t, json.Unmarshal([]byte(a.MustExo("ps", "--json")), &listed))
	if r := listed.Requests; len(r) != 1 || r[0].Key != "ann" || r[0].Node != b.ID || r[0].Prompt == 0 || r[0].Tokens == 0 {
		t.Fatalf("the requests are %+v", r)
	}
	id := listed.Requests[0].ID
	seen, err := bob.Send(http.MethodGet, "/v1/requests", nil)
	rig.Check(t, err)
	if _, err := bob.Send(http.MethodPost, "/v1/cancel/"+id, nil); err == nil || strings.Contains(string(seen), id) {
		t.Fatalf("another key sees %s, and cancels it: %v", seen, err)
	}

	commandLine(t, a)(0, "", "cancel "+id[:8], "cancelled "+id)
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "cancelled") {
		t.Errorf("the stream ends with %v", err)
	}
	c.Await("the other node's log to follow", func() bool { return strings.Contains(follower.Output(), id+" model="+rig.Model+" outcome=cancelled") })
}

func TestTheCommandLineFindsTheNodesModelsFolder(t *testing.T) {
	c, folder := rig.OnLoopback(t), t.TempDir()
	a, b := c.Start("a"), c.Start("b", rig.WithoutModels(), rig.Args("--models-dir", folder))
	c.Settle()
	b.AwaitCopyOn(a)
	commandLine(t, a)(0, "", "pull --node "+b.ID+" "+filepath.Base(rig.Model), "is on disk")
	if copied, _ := filepath.Glob(filepath.Join(folder, "*SmolLM2*")); len(copied) != 1 {
		t.Errorf("the folder has %q", copied)
	}
	exo, path := commandLine(t, b), rig.ModelDir(t, "HuggingFaceTB/SmolLM2-135M-Instruct")
	exo(0, "", "doctor", "free in "+folder)
	exo(0, "", "load "+path, "local/")
	exo(0, "", "unload "+path, "unloaded local/")
	exo(1, "", "rm "+path, "kept local/")
}

func TestTheCommandLinePullsAndAsksByOllamasName(t *testing.T) {
	const model = "HuggingFaceTB/SmolLM2-135M-Instruct"
	rig.Fetch(t, model)
	mirror, err := hub.Serve(model, rig.ModelDir(t, model))
	rig.Check(t, err)
	t.Cleanup(mirror.Close)
	mirror.Release()
	node := rig.OnLoopback(t).Start("a", rig.Downloading(), rig.Env("HF_ENDPOINT", mirror.URL), rig.Env("HF_TOKEN", "not-the-developers"))
	node.MustExo("pull", "smollm2:135m")
	chat := capitalOfFrance
	if chat.Model = "smollm2:135m"; !strings.Contains(node.Ask(chat).Text, "Paris") {
		t.Error("it does not know")
	}
	_, err = node.API.Send(http.MethodDelete, "/api/delete", []byte(`{"model": "smollm2:135m"}`))
	rig.Check(t, err)
	commandLine(t, node)(0, "", "models", "No such model")
}

func TestDashboardListsAndCancelsAnotherNodesRequest(t *testing.T) {
	c := rig.OnLoopback(t)
	a, b := c.Serve("a"), c.Start("b", rig.Args("--no-worker"))
	c.Settle()
	page := browser.Open(t, b.API.URL+"/#/cluster")
	page.See("[data-live=requests] li", "No request")
	ended := runaway(t, a.API)
	page.See("[data-live=requests] li", "no key")
	page.Click("[data-live=requests] button", "Cancel")
	if err := <-ended; err == nil {
		t.Error("the answer went on to its end")
	}
	page.See("[data-live=requests] li", "No request")
}
