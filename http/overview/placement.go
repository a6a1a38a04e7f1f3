package overview

import "cmp"

// Layouts is the reply of GET /v1/layouts: the ways to place one model.
type Layouts struct {
	// Feasible has the best layout for each kind of split and node count, the fastest first.
	Feasible  []Instance `json:"layouts"`
	Obstacles []Obstacle `json:"obstacles"`
}

// An Obstacle says why one kind of split does not work at all, or not on more nodes.
type Obstacle struct {
	Way    string `json:"way"`
	RDMA   bool   `json:"rdma"`
	Reason string `json:"reason"`
}

// FastestFirst orders layouts by predicted speed, and then by node count.
func FastestFirst(a, b Instance) int {
	return cmp.Or(cmp.Compare(b.PredictedTokensPerSecond, a.PredictedTokensPerSecond), len(a.Shards)-len(b.Shards))
}

// A Fit says whether the cluster could serve a model.
type Fit struct {
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	// Speed is predicted for the fewest nodes. It is zero if unknown.
	Speed float64 `json:"predicted_tokens_per_second"`
}

// Verdict sums up a Fit. Its values are also CSS classes in the dashboard.
type Verdict string

// The verdicts.
const (
	Fits        Verdict = "fits"
	FitsIfFreed Verdict = "tight" // Memory has to be freed first.
	DoesNotFit  Verdict = "unfit"
)
