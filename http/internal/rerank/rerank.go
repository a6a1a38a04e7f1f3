// Package rerank orders documents by their relevance to a query, in the shape that Cohere, Jina and vLLM share.
package rerank

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"

	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
	"exo/http/internal/route"
)

// Routes lists what the package serves.
func Routes(r *relay.Relay) (routes []route.Route) {
	for _, path := range []string{"/v1/rerank", "/v2/rerank", "/rerank"} {
		// Only Cohere has the second, and it never sends documents back there.
		h := handler{relay: r, returnsDocuments: path != "/v2/rerank"}
		routes = append(routes, route.Route{
			Method: http.MethodPost, Path: path, Serve: route.JSONWithBody(h.rerank), Body: request{}, Summary: "Order documents by their relevance to a query",
		})
	}
	return routes
}

type handler struct {
	relay            *relay.Relay
	returnsDocuments bool
}

type result struct {
	Index    int     `json:"index"`
	Score    float64 `json:"relevance_score"`
	Document any     `json:"document,omitempty"`
}

func (h handler) rerank(r *http.Request, body request) (any, error) {
	prompt, documents, err := body.prompt()
	if err != nil {
		return nil, err
	}
	jobs := relay.NewRequest(body.Model, relay.SplitTexts(prompt)...)
	answers := make(relay.Answers, len(jobs.Prompts))
	if err := h.relay.Run(r.Context(), jobs, answers); err != nil {
		return nil, relay.WithRemedy(err, "leave truncation on to cut it")
	}
	var results []result
	tokens := 0
	for i := range answers {
		tokens += answers[i].Finish.PromptTokens
		for _, logit := range answers[i].Finish.Scores {
			results = append(results, result{Index: len(results), Score: logit})
		}
	}
	if len(results) != len(documents) {
		return nil, fmt.Errorf("the runner scored %d documents of %d", len(results), len(documents))
	}
	// Logits still differ where their sigmoids have rounded to 1.
	slices.SortStableFunc(results, func(a, b result) int { return cmp.Compare(b.Score, a.Score) })
	results = results[:min(cmp.Or(body.TopN, len(results)), len(results))]
	for i := range results {
		if *cmp.Or(body.UseActivation, new(true)) {
			results[i].Score = 1 / (1 + math.Exp(-results[i].Score))
		}
		if *cmp.Or(body.ReturnDocuments, &h.returnsDocuments) {
			results[i].Document = documents[results[i].Index]
		}
	}
	return jsonio.Object{
		"id": jobs.ID, "object": "list", "model": body.Model, "results": results,
		"usage": jsonio.Object{"prompt_tokens": tokens, "total_tokens": tokens},
		"meta":  jsonio.Object{"tokens": jsonio.Object{"input_tokens": tokens}},
	}, nil
}
