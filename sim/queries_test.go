package sim

import (
	"slices"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/input"
	"exo/sim/internal/world"
)

// requestsSeenBy returns what each node has listed, or cancelled.
func requestsSeenBy(n *world.Node, query cluster.RequestsQuery) map[cluster.NodeID][]cluster.RequestSummary {
	found := map[cluster.NodeID][]cluster.RequestSummary{}
	for _, result := range n.Query("", cluster.Query{Requests: &query}).Want("").Results {
		if len(result.Requests) > 0 {
			found[result.Node] = result.Requests
		}
	}
	return found
}

func TestAnyNodeListsAndCancelsTheRequestsOfItsKey(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	a, b, c := nodes[0], nodes[1], nodes[2]
	a.Serve(tiny, 1)
	mine := b.Chat(world.Chat{Model: tiny, Prompt: 30, Answer: 5000, CacheSalt: "mine"})
	theirs := c.Chat(world.Chat{Model: tiny, Answer: 500, CacheSalt: "theirs"})
	w.Receive(50, mine, theirs)

	if all := requestsSeenBy(a, cluster.RequestsQuery{AnyKey: true}); len(all) != 2 {
		t.Fatalf("a manager sees %+v", all)
	}
	own := requestsSeenBy(a, cluster.RequestsQuery{Key: "mine"})
	if r := own[b.ID()]; len(own) != 1 || len(r) != 1 || r[0].ID != mine.ID() || r[0].Tokens < 50 || r[0].PromptTokens < 30 || r[0].Age <= 0 || !r[0].Sent {
		t.Fatalf("a key sees %+v", own)
	}
	if ended := requestsSeenBy(a, cluster.RequestsQuery{Key: "mine", Cancel: theirs.ID()}); len(ended) > 0 {
		t.Fatalf("a key cancelled %+v", ended)
	}

	requestsSeenBy(a, cluster.RequestsQuery{Key: "mine", Cancel: mine.ID()})
	if mine.Err.Code != cluster.Cancelled {
		t.Fatalf("the request is %q: %v", mine.Ending, mine.Err)
	}
	w.WantWhole(time.Second, theirs)
	w.Run(2 * time.Second)
	for _, n := range a.View().Nodes {
		if slices.ContainsFunc(n.Status.Runners, func(r cluster.RunnerReport) bool { return len(r.Requests) > 0 }) {
			t.Fatal("a runner still has the request")
		}
	}
}

func TestBackgroundResponseIsListedAndCancelledWithoutTheNodeThatAcceptedIt(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	id := nodes[0].Serve(tiny, 1)
	host := nodes[0].Rank(id, 0).Node()
	others := slices.DeleteFunc(slices.Clone(nodes), func(n *world.Node) bool { return n == host })
	response := others[0].Chat(world.Chat{Model: tiny, Answer: 100_000, Background: &input.Background{}})
	w.Receive(50, response)
	others[0].Crash()
	w.Run(10 * time.Second)

	ended := requestsSeenBy(others[1], cluster.RequestsQuery{Cancel: response.ID()})[host.ID()]
	if len(ended) != 1 || ended[0].Age < 10*time.Second {
		t.Fatalf("cancelled %+v", ended)
	}
	others[1].Read(response, input.OnlyRead).Want(cluster.Cancelled)
}

func TestCancellationSurvivesALostReply(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	a, b := nodes[0], nodes[1]
	a.Serve(tiny, 1)
	stream := b.Chat(world.Chat{Model: tiny, Answer: 5000})
	w.Receive(5, stream)

	w.CutOneWay(b, a)
	w.After(100*time.Millisecond, w.Heal)
	if ended := requestsSeenBy(a, cluster.RequestsQuery{Cancel: stream.ID()}); len(ended) != 1 || stream.Err.Code != cluster.Cancelled {
		t.Fatalf("cancelled %+v, and the request is %q", ended, stream.Ending)
	}
}

func TestQueryNamesTheNodesThatDoNotAnswer(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b", "c")
	a, b, c := nodes[0], nodes[1], nodes[2]
	log := cluster.Query{Log: &cluster.LogQuery{Lines: 1}}
	if results := a.Query(b.ID(), log).Want("").Results; len(results) != 1 || !slices.Equal(results[0].Lines, []string{"log of b"}) {
		t.Fatalf("got %+v", results)
	}
	a.Query("nobody", log).Want(cluster.NotFound)

	c.Pause(time.Minute)
	call := a.Query("", log)
	results := call.Want("").Results
	if len(results) != 3 || results[2].Node != c.ID() || results[2].Err == "" || results[1].Err != "" || call.EndedAt-call.StartedAt > 4*time.Second {
		t.Fatalf("got %+v after %s", results, call.EndedAt-call.StartedAt)
	}
}
