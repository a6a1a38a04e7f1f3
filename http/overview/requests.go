package overview

import (
	"cmp"
	"slices"

	"exo/core"
	"exo/core/cluster"
	"exo/core/inference"
)

// Requests are those in flight, the oldest first. Silent nodes did not answer, and may have more.
type Requests struct {
	Requests []Request        `json:"requests"`
	Silent   []cluster.NodeID `json:"silent"`
}

// A Request is a client's request that has not ended.
type Request struct {
	ID    inference.RequestID `json:"id"`
	Model cluster.ModelID     `json:"model"`
	// Key is the name of its API key, and empty if it has none.
	Key  string         `json:"key"`
	Node cluster.NodeID `json:"node"`
	// State is waiting, prefill or decode.
	State        string  `json:"state"`
	AgeSeconds   float64 `json:"age_seconds"`
	PromptTokens int     `json:"prompt_tokens"`
	Tokens       int     `json:"generation_tokens"`
}

// RequestsIn sums up the nodes' answers to a query for requests.
func RequestsIn(view core.View, results []cluster.QueryResult) Requests {
	all, names := Requests{Requests: []Request{}, Silent: []cluster.NodeID{}}, map[string]string{cluster.ClusterKeyCaller: cluster.ClusterKeyCaller}
	for _, key := range view.Keys {
		names[key.Hash] = key.Name
	}
	byID := map[inference.RequestID]Request{}
	for _, result := range results {
		if result.Err != "" {
			all.Silent = append(all.Silent, result.Node)
		}
		for _, r := range result.Requests {
			state := "waiting"
			if r.Sent && r.Tokens > 0 {
				state = "decode"
			} else if r.Sent {
				state = "prefill"
			}
			// Two nodes have a background response while one hands it to the other.
			if _, twice := byID[r.ID]; !twice || r.Sent {
				byID[r.ID] = Request{r.ID, r.Model, names[r.Key], result.Node, state, r.Age.Seconds(), r.PromptTokens, r.Tokens}
			}
		}
	}
	for _, r := range byID {
		all.Requests = append(all.Requests, r)
	}
	slices.SortFunc(all.Requests, func(a, b Request) int {
		return cmp.Or(cmp.Compare(b.AgeSeconds, a.AgeSeconds), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// A Log is some lines of a node's log. Cursor asks for those that follow.
type Log struct {
	Lines  []string `json:"lines"`
	Cursor string   `json:"cursor"`
}
