package dispatch

import (
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/core/mono"
)

// Query lists the clients' requests that a query selects, and cancels them if it says so.
func (o *Owner) Query(now mono.Time, query cluster.RequestsQuery) (summaries []cluster.RequestSummary) {
	for _, r := range slices.Clone(o.requests) {
		id := clientID(r.Request)
		if r.remotePrefill != nil || (!query.AnyKey && r.Prompt.CacheSalt != query.Key) || (query.Cancel != "" && id != query.Cancel) {
			continue
		}
		i := slices.IndexFunc(summaries, func(s cluster.RequestSummary) bool { return s.ID == id })
		if i < 0 {
			i, summaries = len(summaries), append(summaries, cluster.RequestSummary{ID: id, Model: r.Model, Key: r.Prompt.CacheSalt, Age: now.Sub(r.acceptedAt)})
		}
		s := &summaries[i]
		s.Sent, s.PromptTokens, s.Tokens = s.Sent || r.attempt != 0, max(s.PromptTokens, r.promptTokens), s.Tokens+len(r.tokens)
		if query.Cancel != "" {
			o.Cancel(r.Request)
			o.refuse(r, cluster.Cancelled, "the request was cancelled")
		}
	}
	return summaries
}

// clientID drops what follows a dot, which tells apart a request's choices, and the runs of a stored response.
func clientID(request inference.RequestID) inference.RequestID {
	id, _, _ := strings.Cut(string(request), ".")
	return inference.RequestID(id)
}
