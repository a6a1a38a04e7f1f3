//go:build clients

package chaos

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

const crossEncoder = "cross-encoder/ms-marco-MiniLM-L6-v2"

// callThroughAnother runs a file of sdk/retrieval against a node that holds no model, beside one that does.
func callThroughAnother(t *testing.T, file string, holder []rig.Option, env ...string) {
	python, c, key := rig.PythonWith(t, "sdk/retrieval/requirements.txt"), rig.OnLoopback(t), rig.NewKey(t)
	worker := c.Start("worker", append(holder, rig.Keyed(key))...)
	front := c.Start("front", rig.Keyed(key), rig.Args("--no-worker"), rig.Env("EXO_MODELS_READ_ONLY_DIRS", t.TempDir()))
	c.Settle()

	pytest := exec.CommandContext(t.Context(), python, "-B", "-m", "pytest", "sdk/retrieval/"+file,
		"-q", "-s", "--tb=short", "--disable-warnings", "--noconftest", "-p", "no:cacheprovider")
	pytest.Env = slices.Concat(os.Environ(), env, []string{"EXO_URL=" + front.API.URL, "EXO_API_KEY=" + key.API, "NO_PROXY=127.0.0.1"})
	pytest.Stdout, pytest.Stderr = t.Output(), t.Output()
	rig.Check(t, pytest.Run())
	if strings.Contains(worker.Log(), " failed on node ") {
		t.Error("a request brought a runner down")
	}
}

func TestScoresAndVectorsAreThoseOfSentenceTransformers(t *testing.T) {
	rig.Fetch(t, crossEncoder)
	rig.Fetch(t, rig.GGUF("sentence-transformers/all-MiniLM-L6-v2", "F32")) // It builds llama.cpp.
	models, converted := t.TempDir(), t.TempDir()
	rig.RunWithTorch(t, "sdk/retrieval/reference.txt", "sdk/retrieval/reference.py", models, rig.ModelDir(t, crossEncoder))
	var ids []string
	for _, name := range []string{"xlm-roberta", "Qwen3-Reranker"} {
		folder := filepath.Join(converted, "tiny", name+"-GGUF")
		rig.Check(t, os.MkdirAll(folder, 0o755))
		rig.ConvertFolder(t, filepath.Join(models, "tiny--"+name), "F32", filepath.Join(folder, name+"-F32.gguf"))
		ids = append(ids, rig.GGUF("tiny/"+name, "F32"))
	}
	callThroughAnother(t, "scores.py",
		[]rig.Option{rig.Env("EXO_MODELS_READ_ONLY_DIRS", models+":"+filepath.Dir(rig.ModelDir(t, crossEncoder))), rig.Env("EXO_LMSTUDIO_DIRS", converted)},
		"EXPECTED="+filepath.Join(models, "expected.json"), "CONVERTED="+strings.Join(ids, " "))
}

func TestLangChainIndexesTheManual(t *testing.T) {
	rig.Fetch(t, "sentence-transformers/all-MiniLM-L6-v2")
	callThroughAnother(t, "indexing.py", nil)
}

func TestOpenAIsSDKTranscribes(t *testing.T) {
	rig.Fetch(t, rig.Whisper)
	callThroughAnother(t, "speech.py", nil, "SPEECH_MODEL="+rig.Whisper, "STORY="+rig.Story)
}

// wantTheSameAfterFailures kills the runner under one request, and then its node under another. ask has to call
// its argument when the request is under way.
func wantTheSameAfterFailures(t *testing.T, model string, ask func(front *rig.Node, underWay func()) string) {
	rig.Fetch(t, model)
	c := rig.OnLoopback(t)
	startNodes(c, 2)
	front := c.Start("front", rig.Args("--no-worker"))
	c.Settle()
	front.PlaceAs(api.Placement{Model: model, MinNodes: 1})
	want := ask(front, func() {})
	for _, fail := range []func(*rig.Node){func(n *rig.Node) { n.SignalRunner(syscall.SIGKILL) }, (*rig.Node).Kill} {
		_, instance := front.AwaitReady()
		holder, resumed := c.Holder(instance.Ranks[0]), front.Metric("exo_resumed_requests_total")
		if got := ask(front, sync.OnceFunc(func() { fail(holder) })); got != want {
			t.Errorf("got %.2000s\nwant %.2000s", got, want)
		}
		if front.Metric("exo_resumed_requests_total") == resumed {
			t.Error("the request was never resumed")
		}
	}
}

func TestATranscriptOutlivesItsRunnerAndItsNode(t *testing.T) {
	file := filepath.Join(t.TempDir(), "story.wav")
	rig.Speak(t, strings.Repeat(rig.Story+" ", 3), file)
	audio, err := os.ReadFile(file)
	rig.Check(t, err)
	wantTheSameAfterFailures(t, rig.Whisper, func(front *rig.Node, underWay func()) string {
		text, err := front.API.Transcribe(t.Context(), rig.Whisper, audio, underWay)
		rig.Check(t, err)
		return text
	})
}

func TestARankingOutlivesItsRunnerAndItsNode(t *testing.T) {
	var documents []string
	for i := range 400 {
		documents = append(documents, rig.Story[i:i+100])
	}
	wantTheSameAfterFailures(t, crossEncoder, func(front *rig.Node, underWay func()) string {
		ranked := make(chan string, 1)
		go func() { ranked <- fmt.Sprint(front.API.Rerank(crossEncoder, "Who lived on a mountain?", documents)) }()
		front.Await("a runner to have the jobs", func() bool { return front.Metric("exo_requests_in_flight") > 0 || len(ranked) > 0 })
		underWay()
		result := <-ranked
		if !strings.HasSuffix(result, "] <nil>") {
			t.Fatal(result)
		}
		return result
	})
}

func TestDashboardTakesDictation(t *testing.T) {
	rig.Fetch(t, rig.Whisper)
	file := filepath.Join(t.TempDir(), "microphone.wav")
	rig.Speak(t, rig.Story, file)
	node := rig.OnLoopback(t).Start("a")
	page := browser.Open(t, node.API.URL+"/#/chat", browser.Microphone(file)...)

	page.Click("#dictate", "")
	page.See("#dictate[aria-pressed=true]", "")
	page.Press("\x1b")
	page.See("#dictate[aria-pressed=false]", "")

	page.Type("#prompt", "Note:")
	page.Click("#dictate", "")
	page.See("#dictate[aria-pressed=true]", "")
	browser.Eval[bool](page, "performance.now() > (window.until ??= performance.now() + 12_000) || null")
	page.Click("#dictate", "")
	text := browser.Eval[string](page, `(({value}) => value === "Note:" ? null : value)(document.getElementById("prompt"))`)
	if !strings.HasPrefix(text, "Note: ") || !slices.ContainsFunc([]string{"morning", "river", "water", "coffee"}, func(word string) bool { return strings.Contains(text, word) }) {
		t.Errorf("the message is %q", text)
	}
}
