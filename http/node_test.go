package http

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"exo/core"
	"exo/core/cluster"
	"exo/core/inference"
	"exo/core/input"
	"exo/http/metrics"
	"exo/http/overview"
)

// fakeNode records what reaches it, and answers as it is told. The real one is tested in chaos.
type fakeNode struct {
	view     core.View
	answer   cluster.Answer
	outputs  []inference.Output
	err      error
	config   Config
	requests []input.Generate
	commands []cluster.Command
	asked    []input.AccessOp
	queries  []input.Query
	results  []cluster.QueryResult
	keys     Keyring
	nearby   []overview.Neighbour
	// generate, if set, answers in place of outputs.
	generate func(context.Context, input.Generate) (<-chan *inference.Output, func() error)
	// logs are the stored responses. One without an end is still running.
	logs map[cluster.ResponseID][]cluster.ResponseEntry
}

func (n *fakeNode) View() core.View { return n.view }

func (n *fakeNode) Submit(_ context.Context, command cluster.Command) (cluster.Answer, error) {
	n.commands = append(n.commands, command)
	return n.answer, n.err
}

func (n *fakeNode) Ask(_ context.Context, op input.AccessOp) (cluster.Answer, error) {
	n.asked = append(n.asked, op)
	return n.answer, n.err
}

func (n *fakeNode) Query(_ context.Context, node cluster.NodeID, query cluster.Query) ([]cluster.QueryResult, error) {
	n.queries = append(n.queries, input.Query{Node: node, Query: query})
	if n.results == nil {
		return []cluster.QueryResult{{Node: node}}, nil
	}
	return n.results, nil
}

func (n *fakeNode) Nearby() []overview.Neighbour { return n.nearby }

func (n *fakeNode) Invite(ctx context.Context) (string, error) {
	_, err := n.Ask(ctx, input.Invite{})
	return "123-456-789", err
}

func (n *fakeNode) Join(ctx context.Context, _ string, _ []string, merge bool) (overview.Neighbour, error) {
	_, err := n.Ask(ctx, input.MayJoin{Merge: merge})
	return overview.Neighbour{Name: "studio"}, err
}

func (n *fakeNode) Generate(ctx context.Context, request input.Generate) (<-chan *inference.Output, func() error) {
	n.requests = append(n.requests, request)
	if n.generate != nil {
		return n.generate(ctx, request)
	}
	if request.Background != nil {
		return n.background(request)
	}
	outputs := make(chan *inference.Output, len(n.outputs))
	for i := range n.outputs {
		outputs <- &n.outputs[i]
	}
	close(outputs)
	return outputs, func() error { return n.err }
}

func (n *fakeNode) serve(request *http.Request) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	n.handler().ServeHTTP(reply, request)
	return reply
}

func (n *fakeNode) handler() http.Handler {
	config := n.config
	config.Node, config.Mesh = n, n
	over, end := context.WithCancel(context.Background())
	end()
	config.Lifetime = over // A live stream then has one frame.
	config.Guard.Keys, config.Guard.Local = &n.keys, netip.Addr.IsLoopback
	config.PublicURL = func() string { return "http://10.0.0.1:52415" }
	counts := metrics.New("test")
	config.Metrics, config.RecordUsage = counts.Handler(n.View, func() uint64 { return 3 }), counts.Used
	config.PeerProblems = func() []overview.PeerProblem {
		return []overview.PeerProblem{{Node: "old", Addr: "10.0.0.9:1", Reason: "protocol 0", Incompatible: true}}
	}
	config.Card = func(_ context.Context, id cluster.ModelID) (cluster.Card, error) {
		if id != card.Model {
			return cluster.Card{}, &cluster.StatusError{Code: cluster.Invalid, Reason: "no such model"}
		}
		return card, nil
	}
	if config.Catalog.Loadable == nil {
		config.Catalog.Loadable = func(cluster.CatalogEntry) error { return nil }
	}
	return New(config)
}

func localRequest(method, path, body string) *http.Request {
	request := httptest.NewRequest(method, "http://localhost:52415"+path, strings.NewReader(body))
	request.RemoteAddr = "127.0.0.1:50000"
	return request
}

// call wants the given status, and returns the body.
func (n *fakeNode) call(t *testing.T, method, path, body string, status int) string {
	t.Helper()
	reply := n.serve(localRequest(method, path, body))
	if reply.Code != status {
		t.Fatalf("%s %s %.200s: got %d %s, want %d", method, path, body, reply.Code, reply.Body, status)
	}
	return reply.Body.String()
}

// at returns what a JSON text has at a path such as "choices.0.index".
func at(t *testing.T, text, path string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	for key := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		found := false
		switch container := value.(type) {
		case map[string]any:
			value, found = container[key]
		case []any:
			if i, err := strconv.Atoi(key); err == nil && i < len(container) {
				value, found = container[i], true
			}
		}
		if !found {
			t.Fatalf("no %s of %s in %s", key, path, text)
		}
	}
	return value
}

// wantJSON wants each path to hold the value whose JSON follows it.
func wantJSON(t *testing.T, text string, pathsAndValues ...string) {
	t.Helper()
	for i := 0; i < len(pathsAndValues); i += 2 {
		if got, want := at(t, text, pathsAndValues[i]), at(t, pathsAndValues[i+1], ""); !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %v, want %v", pathsAndValues[i], got, want)
		}
	}
}
