package dispatch

import (
	"fmt"

	"exo/core/cluster"
	"exo/core/inference"
)

// A specialty is the only task of a kind of model, which no other kind can do.
type specialty struct {
	kind        cluster.Kind
	task        inference.Task
	name, route string
}

var specialties = []specialty{
	{cluster.EmbeddingModel, inference.Embed, "an embedding model", "/v1/embeddings"},
	{cluster.Reranker, inference.Rerank, "a reranker", "/v1/rerank"},
	{cluster.SpeechModel, inference.Transcribe, "a speech-to-text model", "/v1/audio/transcriptions"},
}

// wrongTask returns why a model cannot do a task, if either is a specialty.
func wrongTask(card cluster.Card, task inference.Task) string {
	for _, s := range specialties {
		if card.Kind == s.kind && task != s.task && task != inference.Load {
			return fmt.Sprintf("the model %s is %s: use it with %s", card.Model, s.name, s.route)
		}
	}
	for _, s := range specialties {
		if card.Kind != s.kind && task == s.task {
			return fmt.Sprintf("the model %s is not %s", card.Model, s.name)
		}
	}
	return ""
}
