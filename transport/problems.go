package transport

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"exo/core/cluster"
)

// A Problem is a peer that this node knows of but cannot link with.
type Problem struct {
	// Node is empty if the node at Addr is unknown.
	Node cluster.NodeID
	// Addr is the peer's discovered or configured address.
	Addr   string
	Reason string
	// Protocol and Release are the peer's. They are set if it is incompatible, not if unreachable.
	Protocol int
	Release  string
}

const (
	maxProblems = 64
	// problemTTL is well above the time between retries, so a lasting problem never lapses.
	problemTTL = 30 * time.Second
)

// A problemList keeps the latest problem at each address, for as long as it recurs.
type problemList struct {
	log *slog.Logger

	mu     sync.Mutex
	byAddr map[string]problemRecord
}

type problemRecord struct {
	Problem
	at time.Time
}

func newProblemList(log *slog.Logger) *problemList {
	return &problemList{log: log, byAddr: map[string]problemRecord{}}
}

// report records a problem, and logs it if it is new.
func (p *problemList) report(now time.Time, problem Problem) {
	p.mu.Lock()
	p.expire(now)
	last, known := p.byAddr[problem.Addr]
	fits := known || len(p.byAddr) < maxProblems
	if fits {
		p.byAddr[problem.Addr] = problemRecord{problem, now}
	}
	p.mu.Unlock()
	// A network error's wording varies between attempts, so a change of Reason alone is not logged.
	if fits && (!known || last.Protocol != problem.Protocol || last.Release != problem.Release) {
		p.log.Warn("cannot link with a peer", "addr", problem.Addr, "node", problem.Node.Short(), "reason", problem.Reason)
	}
}

// clear forgets the problems of a node that has been linked at addr.
func (p *problemList) clear(node cluster.NodeID, addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.byAddr, func(_ string, s problemRecord) bool { return s.Node == node || s.Addr == addr })
}

func (p *problemList) current(now time.Time) []Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expire(now)
	var problems []Problem
	for _, addr := range slices.Sorted(maps.Keys(p.byAddr)) {
		problems = append(problems, p.byAddr[addr].Problem)
	}
	return problems
}

func (p *problemList) expire(now time.Time) {
	maps.DeleteFunc(p.byAddr, func(_ string, s problemRecord) bool { return now.Sub(s.at) > problemTTL })
}
