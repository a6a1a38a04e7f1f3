package placement

import (
	"cmp"
	"slices"
	"time"

	"exo/core/cluster"
)

// exhaustiveNodes is the largest cluster of which every layout is considered.
const exhaustiveNodes = 7

// A search collects layouts for one request. It names nodes by their index.
type search struct {
	Request
	meter
	draft cluster.Shard
	// nodes are in order of memory, and linked says which two reach each other.
	nodes   []Node
	linked  [][]bool
	slowest int64
	stages

	found []candidate
	// fastest[n] is the least time of the candidates on up to n nodes.
	fastest []time.Duration
}

// A candidate is nodes in rank order, on which the model is known to fit.
type candidate struct {
	ranks  []int
	tensor bool
	// time is the token latency if the layers are divided for speed alone.
	time time.Duration
}

// never is an infinite time that leaves headroom for additions.
const never = time.Duration(1 << 61)

func newSearch(r Request, nodes []Node) *search {
	nodes = slices.SortedFunc(slices.Values(nodes), byMemory)
	s := &search{
		Request: r, meter: newMeter(r.Card, r.Reserves, r.CacheBits()), draft: r.draftShard(),
		nodes: nodes, slowest: slowest(nodes), fastest: slices.Repeat([]time.Duration{never}, len(nodes)+1),
	}
	s.linked = make([][]bool, len(nodes))
	for i, node := range nodes {
		s.linked[i] = make([]bool, len(nodes))
		for j, other := range nodes[:i] {
			both := r.reaches(node, other) && r.reaches(other, node)
			s.linked[i][j], s.linked[j][i] = both, both
		}
	}
	s.measureStages()
	return s
}

func byMemory(a, b Node) int { return cmp.Or(cmp.Compare(b.Free, a.Free), cmp.Compare(a.Node, b.Node)) }

func (s *search) byFiles(i, j int) int {
	return cmp.Or(cmp.Compare(s.nodes[j].OnDisk, s.nodes[i].OnDisk), i-j)
}

func (s *search) bySpeed(i, j int) int {
	return cmp.Or(cmp.Compare(s.timeBefore(i, s.Card.Layers), s.timeBefore(j, s.Card.Layers)), i-j)
}

func (s *search) sorted(preference func(i, j int) int) []int {
	order := make([]int, len(s.nodes))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(s.required(j)-s.required(i), preference(i, j)) })
	return order
}

func (s *search) required(ranks ...int) (count int) {
	for _, i := range ranks {
		if s.nodes[i].Required {
			count++
		}
	}
	return count
}

// joins reports whether node i is linked to all the ranks. Ranks monitor each other directly, so a ring is
// not enough.
func (s *search) joins(ranks []int, i int) bool {
	return !slices.ContainsFunc(ranks, func(j int) bool { return !s.linked[i][j] })
}

// groups returns the most promising fully connected sets of nodes, each in an order of preference, with the
// required nodes first.
func (s *search) groups() (groups [][]int) {
	preferences := []func(i, j int) int{s.byFiles, cmp.Compare[int]}
	if s.slowest > 0 {
		preferences = append(preferences, s.bySpeed)
	}
	required := countRequired(s.nodes)
	for _, preference := range preferences {
		order := s.sorted(preference)
		for _, seed := range order {
			group := []int{seed}
			for _, i := range order {
				if s.joins(group, i) {
					group = append(group, i)
				}
			}
			if s.required(group[:min(required, len(group))]...) == required {
				groups = append(groups, group)
			}
			if len(group) == len(order) {
				break // A full mesh, which is the usual case: other seeds could only do worse.
			}
		}
	}
	return groups
}

func (s *search) add(c candidate) {
	c.ranks = slices.Clone(c.ranks)
	s.found = append(s.found, c)
	for size := len(c.ranks); size < len(s.fastest); size++ {
		s.fastest[size] = min(s.fastest[size], c.time)
	}
}

// tolerable returns the highest latency that counts as near enough to the fastest.
func tolerable(fastest time.Duration) time.Duration { return fastest + fastest/20 }

// hopeless reports whether a layout with at least this many nodes and this latency could not be chosen.
func (s *search) hopeless(nodes int, least time.Duration) bool {
	switch {
	case nodes > len(s.nodes) || least+time.Microsecond > s.fastest[nodes]: // Less than that is rounding.
		return true
	case s.Fewest:
		return s.fastest[nodes-1] < never
	}
	return least > tolerable(s.fastest[len(s.nodes)])
}

// choose returns the best candidate, and the highest token latency that it may have.
func (s *search) choose() (candidate, time.Duration) {
	fastest := s.fastest[len(s.nodes)]
	if s.Fewest {
		fastest = s.fastest[slices.IndexFunc(s.fastest, func(t time.Duration) bool { return t < never })]
	}
	sum := func(c candidate, figure func(Node) int64) (total int64) {
		for _, i := range c.ranks {
			total += figure(s.nodes[i])
		}
		return total
	}
	onDisk, free := func(n Node) int64 { return n.OnDisk }, func(n Node) int64 { return n.Free }
	near := slices.DeleteFunc(s.found, func(c candidate) bool { return c.time > tolerable(fastest) })
	return slices.MinFunc(near, func(a, b candidate) int {
		return cmp.Or(len(a.ranks)-len(b.ranks), cmp.Compare(sum(b, onDisk), sum(a, onDisk)), cmp.Compare(a.time, b.time), cmp.Compare(sum(b, free), sum(a, free)))
	}), tolerable(fastest)
}
