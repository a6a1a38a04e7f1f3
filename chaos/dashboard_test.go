//go:build clients

package chaos

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/hub"
	"exo/chaos/internal/rig"
)

const (
	finishedAnswer = `#messages > .assistant:last-child[aria-busy=false]`
	savedChats     = "../testdata/dashboard/chats-v1.json"
)

func TestDashboardLaunchesWithAQuantizedKVCache(t *testing.T) {
	page := browser.Open(t, rig.OnLoopback(t).Start("a").API.URL+"/#/models")
	page.Type("#model-search input", "smollm2 135m bf16")
	page.Miss(`.variant[data-model*="1.7B"]`)
	page.Click(fmt.Sprintf(".variant.fits[data-model=%q]", rig.Model), "on disk")
	page.See(".ways button", "Load")
	browser.Eval[string](page, `document.querySelector("#launch [name=kv_bits]").value = "8"`)
	page.Click(".ways button", "Load")
	page.See(".instance[data-state=ready]", "8-bit KV cache")
}

func TestDashboardLaunchesChatsAndExplainsAKilledRunner(t *testing.T) {
	c := rig.OnLoopback(t)
	a, b := c.Start("a", rig.Args("--trace")), c.Start("b", rig.Args("--trace"))
	c.Settle()
	page := browser.Open(t, b.API.URL+"/#/models")

	page.Type("#model-search input", "smollm2 135m bf16")
	page.Miss(`.variant[data-model*="1.7B"]`)
	page.Click(fmt.Sprintf(".variant.fits[data-model=%q]", rig.Model), "on disk")
	page.Click(`.ways [data-nodes="2"][data-tensor=false] button`, "Load")
	page.See(".instance[data-state=ready]", "pipeline over 2 nodes")
	page.See(".topology .shard", "layers 0–")
	page.See(".topology .shard", "–29")

	page.Click(".instance button", "Chat")
	page.Click("[aria-controls=controls]", "")
	page.Type("[name=temperature]", "0")
	page.Type("[name=max_tokens]", "8")
	page.Type("[name=system]", "Count.")
	page.Type("#prompt", "Count to 500.\r")
	page.See(finishedAnswer, "on 2 nodes.*tok/s")

	// Going on from an edited answer makes the model count, and in a count a gap or a repeat shows.
	page.Click(finishedAnswer+" button", "Edit")
	page.Type(".editing textarea", "1, 2, 3,")
	page.Click(".editing button", "Save")
	page.Type("[name=max_tokens]", "200")
	page.Click(finishedAnswer+" button", "Continue")
	page.See(".assistant[aria-busy=true] .prose", " 8,")
	page.See(".minimap:has(.flow.busy)", "")
	a.SignalRunner(syscall.SIGKILL)
	count := page.See(finishedAnswer+" .body", " 50,")
	for i, number := range strings.Split(count, ", ")[:50] {
		if number != fmt.Sprint(i+1) {
			t.Fatalf("the count is %s", count)
		}
	}
	if resumed := a.Metric("exo_resumed_requests_total") + b.Metric("exo_resumed_requests_total"); resumed < 1 {
		t.Fatal("the answer had ended before its runner did")
	}
	page.Miss(".assistant .problem")

	page.Click("nav a", "Cluster")
	page.See(".timeline .instance_failed.recovered", `SmolLM2-135M-Instruct lost .* recovered in \d.*(exit|ring_abort)`)
	page.Click("nav a", "Traces")
	page.See(".lanes", "Rank 0.*Rank 1")
	page.Click("nav a", "Integrations")
	page.See(".setups pre", b.API.URL+"/v1/chat/completions.*"+rig.Model)

	page.Resize(375, 700)
	for _, name := range []string{"Chat", "Models", "Downloads", "Integrations", "Traces", "Cluster"} {
		page.Click("nav a", name)
		page.See("main > section:not([hidden]):has(li, td, pre)", name)
		if spill := browser.Eval[int](page, `Math.max(main.scrollWidth, document.body.scrollWidth) - innerWidth`); spill > 0 {
			t.Errorf("on a phone, %s is %d pixels too wide", name, spill)
		}
	}
	page.Click(".instance button", "Unload")
	page.Click("#confirm button", "Unload")
	page.See(".empty", "No model is loaded")
}

func TestDashboardLeadsFromAnEmptyKeyedClusterToAnAnswer(t *testing.T) {
	c, key := rig.OnLoopback(t), rig.NewKey(t)
	mirror, err := hub.Serve(rig.Model, rig.ModelDir(t, rig.Model))
	rig.Check(t, err)
	t.Cleanup(mirror.Close)
	node := c.Start("a", rig.Keyed(key), rig.Downloading(), rig.Env("HF_ENDPOINT", mirror.URL), rig.Env("HF_TOKEN", "not-the-developers"))
	page := browser.Open(t, node.API.URL)

	page.Type("[name=key]", "wrong\r")
	page.See("#sign-in-problem", "not an API key")
	page.Type("[name=key]", key.API+"\r")
	page.See("h1", "Welcome")
	if complaints := page.Complaints(); len(complaints) != 1 || !strings.Contains(complaints[0], "401") {
		t.Errorf("the console has %q", complaints)
	}

	page.Click(".pick", "Quickest start.*SmolLM2 135M.*to download")
	page.Type("[id=prompt]", "What is the capital of France?\r")
	page.See("#readiness", "downloading")
	page.Click("nav a", "Downloads")
	page.See("td[data-state=downloading]", "MiB of")
	mirror.Release()
	page.See("td[data-state=complete]", "MiB")
	page.Click("nav a", "Chat")
	page.See(".assistant .prose", `\w+`)
	browser.Eval[bool](page, `(document.querySelector("#stop").click(), true)`) // It may have ended by itself.

	page.Click("[aria-controls=controls]", "")
	page.Type("[name=temperature]", "0")
	page.Type("[name=max_tokens]", "16")
	page.Click(finishedAnswer+" button", "Regenerate")
	page.See(finishedAnswer, "Paris")

	page.Click(finishedAnswer+" button", "Confidence")
	page.Click(".confidence span", "^ Paris$")
	other := page.See("#alternatives button:nth-of-type(2)", "")
	page.Press("\t\r")
	page.See(finishedAnswer+" .prose", "France is"+strings.Split(other, `"`)[1])

	note := filepath.Join(t.TempDir(), "note.txt")
	legacy := filepath.Join(t.TempDir(), "legacy.txt")
	rig.Check(t, os.WriteFile(legacy, []byte("caf\xe9"), 0o600))
	page.Upload("#attach-files", legacy)
	page.See("#toasts", "legacy.txt is not text in UTF-8 or UTF-16")
	rig.Check(t, os.WriteFile(note, []byte("\xff\xfeo\x00k\x00\r\x00\n\x00"), 0o600))
	page.Upload("#attach-files", note)
	page.See("#attachments", "note.txt")
	page.Type("[name=max_tokens]", "4000")
	page.Type("#prompt", "Write a long story.\r")
	page.Click("#stop", "")
	page.See(finishedAnswer, "stopped")
	page.Reload()
	page.Click(".user summary", "note.txt")
	page.See(".user pre", "^ok\n$")
	page.See("#messages", "capital of France.*long story")
	if reply, err := node.API.Send(http.MethodGet, "/onboarding", nil); err != nil || !bytes.Contains(reply, []byte("true")) {
		t.Errorf("the welcome would be shown again: %s, %v", reply, err)
	}
}

func TestDashboardPausesResumesAndDeletesADownload(t *testing.T) {
	c := rig.OnLoopback(t)
	mirror, err := hub.Serve(rig.Model, rig.ModelDir(t, rig.Model))
	rig.Check(t, err)
	t.Cleanup(mirror.Close)
	node := c.Start("a", rig.Downloading(), rig.Env("HF_ENDPOINT", mirror.URL), rig.Env("HF_TOKEN", "not-the-developers"))
	page := browser.Open(t, node.API.URL+"/#/models")

	page.Type("#model-search input", "https://huggingface.co/"+rig.Model)
	page.Miss(`.variant[data-model*="1.7B"]`)
	page.Click(variantOf(rig.Model), "bf16")
	page.See(".shards li", "of memory.*257 MiB to download")
	page.Click("#launch button", "Only download")
	page.See("td[data-state=downloading]", "[1-9]\\d* MiB of")
	page.Click("td button", "Pause")
	page.See("td[data-state=partial]", "MiB of")
	mirror.Release()
	page.Click("td button", "Resume")
	page.Click("td[data-state=complete] button", "Delete")
	page.Click("#confirm button", "Delete")
	page.See(".empty", "No node has a model")
}

func TestDashboardJoinsTheQuestionsAroundAnAnswerThatNeverBegan(t *testing.T) {
	page := browser.Open(t, rig.OnLoopback(t).Start("a").API.URL)
	browser.Eval[bool](page, `!!import("/ui/assets/chat/answer.js").then(({requestFor}) => window.sent = requestFor({settings: {},
		messages: [{role: "user", content: "a"}, {role: "assistant", content: ""}, {role: "user", content: "b"}]}))`)
	if sent := browser.Eval[string](page, "JSON.stringify(window.sent?.chat_template_messages)"); sent != `[{"role":"user","content":"a\n\nb"}]` {
		t.Errorf("it would send %s", sent)
	}
}

func TestDashboardKeepsSavedChatsWholeAndTheirTextAsText(t *testing.T) {
	node := rig.OnLoopback(t).Start("a")
	page := browser.Open(t, node.API.URL+"/#/chat")
	saved, err := os.ReadFile(savedChats)
	rig.Check(t, err)
	upload := func(content []byte) {
		path := filepath.Join(t.TempDir(), "chats.json")
		rig.Check(t, os.WriteFile(path, content, 0o600))
		page.Upload("#import-file", path)
	}
	page.See("#opening", "")
	upload(bytes.Replace(saved, []byte(`"Solve it."`), []byte("7"), 1))
	page.See("#toasts", `conversations\[0\].messages\[0\].content must be a string`)
	upload(append([]byte("\ufeff"), bytes.ReplaceAll(saved, []byte("\n"), []byte("\r\n"))...))
	page.Click("#conversations a", "<img src=x> Roots")

	page.See(".prose:has(strong):has(msqrt):has(td):has(.code .number):not(:has(script, img))", "<script>document.title")
	page.Miss(".reasoning .prose")
	page.Click(".reasoning summary", "Reasoning")
	page.See(".reasoning .prose", "both sides")

	page.Click("#history button", "Export")
	var want, got any
	rig.Check(t, json.Unmarshal(saved, &want))
	rig.Check(t, json.Unmarshal(page.Downloaded("exo-chats.json"), &got))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("exported %v", got)
	}

	page.Upload("#attach-files", "../testdata/dashboard/note.pdf")
	page.See("#attachments", "note.pdf")

	other := page.Tab(browser.Eval[string](page, "location.href"))
	other.Click("[aria-controls=controls]", "")
	other.Type("[name=title]", "Renamed\t")
	page.See("#conversations a[aria-current]", "Renamed")
	if title := browser.Eval[string](page, `document.querySelector("[name=title]").value`); title != "Renamed" {
		t.Errorf("the first tab would save %q over the second's title", title)
	}
	other.Click("#history button", "Delete all")
	other.Click("#confirm button", "Delete all")
	page.Miss("#conversations a, #messages li")
}
