package overview

import (
	"maps"
	"slices"

	"exo/core/cluster"
)

// Usage is what each key has used, by name. Each node counts from its own start. Silent nodes did not answer.
type Usage struct {
	Keys   []KeyUsage       `json:"keys"`
	Silent []cluster.NodeID `json:"silent"`
}

// A KeyUsage is one key's share of a Usage.
type KeyUsage struct {
	Name         string `json:"name"`
	Requests     int64  `json:"requests"`
	PromptTokens int64  `json:"prompt_tokens"`
	Tokens       int64  `json:"generation_tokens"`
}

// UsageIn sums up the nodes' answers to a query for usage.
func UsageIn(results []cluster.QueryResult) Usage {
	all, byName := Usage{Keys: []KeyUsage{}, Silent: []cluster.NodeID{}}, map[string]KeyUsage{}
	for _, result := range results {
		if result.Err != "" {
			all.Silent = append(all.Silent, result.Node)
		}
		for _, u := range result.Usage {
			sum := byName[u.Name]
			byName[u.Name] = KeyUsage{u.Name, sum.Requests + u.Requests, sum.PromptTokens + u.PromptTokens, sum.Tokens + u.Tokens}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all.Keys = append(all.Keys, byName[name])
	}
	return all
}
