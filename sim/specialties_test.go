package sim

import (
	"strings"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/wire"
	"exo/sim/internal/world"
)

var (
	embedder = world.WholeModel("embedder", cluster.EmbeddingModel)
	reranker = world.WholeModel("reranker", cluster.Reranker)
	whisper  = world.WholeModel("whisper", cluster.SpeechModel)
)

func TestAModelIsNotLoadedForATaskThatItCannotDo(t *testing.T) {
	w := world.New(t, 1)
	a := stocked(w, "a", tiny, embedder, reranker, whisper)[0]
	for reason, chat := range map[string]world.Chat{
		"use it with /v1/embeddings":           {Model: embedder, Answer: 1},
		"use it with /v1/rerank":               {Model: reranker, Task: inference.Embed},
		"use it with /v1/audio/transcriptions": {Model: whisper, Task: inference.Count},
		"is not an embedding model":            {Model: tiny, Task: inference.Embed},
		"is not a reranker":                    {Model: tiny, Task: inference.Rerank},
		"is not a speech-to-text model":        {Model: tiny, Audio: []byte{1}, Answer: 1},
	} {
		s := a.Chat(chat)
		if w.Await(s); s.Err.Code != cluster.Invalid || !strings.Contains(s.Err.Reason, reason) || len(a.Runners()) > 0 {
			t.Errorf("wanted %q and no runner, got %v", reason, s.Err)
		}
	}
	w.WantWhole(time.Minute, a.Chat(world.Chat{Model: reranker, Task: inference.Load}), a.Chat(world.Chat{Model: embedder, Task: inference.Embed}))
}

func TestRerankingAndTranscriptionOutliveTheirNode(t *testing.T) {
	for _, chat := range []world.Chat{{Model: reranker, Task: inference.Rerank, Prompt: 5000}, {Model: whisper, Audio: []byte{1}, Answer: 200}} {
		w := world.New(t, 1)
		nodes := w.Cluster("a", "b", "c")
		runner := nodes[0].Rank(nodes[0].Serve(chat.Model, 1), 0)
		front := nodes[0]
		if runner.Node() == front {
			front = nodes[1]
		}
		s := front.Chat(chat)
		w.RunUntil("the job is under way", func() bool { return runner.Prefilled > 0 && s.Tokens >= chat.Answer/2 })
		runner.Node().Crash()

		w.WantWhole(time.Minute, s)
		w.WantEvent(effect.EventResume, "")
	}
}

func TestARecordingThatAdvancesIsNotBlamedForFailures(t *testing.T) {
	w := world.New(t, 1)
	a := w.Cluster("a")[0]
	id := a.Serve(whisper, 1)
	s := a.Chat(world.Chat{Model: whisper, Audio: []byte{1}, Answer: 40})
	for range 3 {
		w.Receive(s.Tokens+5, s)
		a.Rank(id, 0).Kill("signal: killed")
	}
	w.WantWhole(time.Minute, s)
}

func TestLargeRecordingsTakeTurnsOnTheMesh(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	front := nodes[0]
	if front.Rank(front.Serve(whisper, 1), 0).Node() == front {
		front = nodes[1]
	}
	sentAt := map[time.Duration]bool{}
	w.Garble = func(_, _ *world.Node, m wire.Message) bool {
		if _, ok := m.(*wire.Dispatch); ok {
			sentAt[w.Now()] = true
		}
		return false
	}
	chat := world.Chat{Model: whisper, Audio: make([]byte, 25<<20), Answer: 5}
	w.WantWhole(5*time.Second, front.Chat(chat), front.Chat(chat), front.Chat(chat))
	if len(sentAt) != 3 {
		t.Fatalf("the recordings were sent at %v", sentAt)
	}
	w.WantNoEvent(effect.EventResume)
}
