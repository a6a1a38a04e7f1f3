package http

import (
	"log/slog"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"exo/core/cluster"
)

func TestAKeyAsksOtherNodesOnlyAboutItsOwnRequests(t *testing.T) {
	node, as := withKeys(t)
	ann := keyNamed("ann", cluster.RoleUse, 0)
	lastQuery := func() cluster.RequestsQuery { return *node.queries[len(node.queries)-1].Query.Requests }
	node.view.Keys = []cluster.APIKey{ann}
	as("ann", "POST", "/v1/cancel/resp_abc", "", 404)
	wantEqual(t, lastQuery(), cluster.RequestsQuery{Key: ann.Hash, Cancel: "abc"})

	node.results = []cluster.QueryResult{{Node: "c", Err: "it does not answer"}}
	as("ann", "POST", "/v1/cancel/abc", "", 504)
	node.results = append(node.results,
		cluster.QueryResult{Node: "a", Requests: []cluster.RequestSummary{{ID: "abc"}}},
		cluster.QueryResult{Node: "b", Requests: []cluster.RequestSummary{{ID: "abc", Model: "m", Key: ann.Hash, Age: time.Minute, Sent: true, PromptTokens: 9, Tokens: 2}}},
	)
	as("ann", "POST", "/v1/cancel/abc", "", 200)
	wantJSON(t, as("ann", "GET", "/v1/requests", "", 200), "silent", `["c"]`, "requests",
		`[{"id": "abc", "model": "m", "key": "ann", "node": "b", "state": "decode", "age_seconds": 60, "prompt_tokens": 9, "generation_tokens": 2}]`)
	wantEqual(t, lastQuery(), cluster.RequestsQuery{Key: ann.Hash})
	as("root", "GET", "/v1/requests", "", 200)
	wantEqual(t, lastQuery().AnyKey, true)
}

func TestUsageIsSummedOverTheNodes(t *testing.T) {
	node, as := withKeys(t)
	as("ann", "GET", "/v1/usage", "", 403)
	node.results = []cluster.QueryResult{
		{Node: "a", Usage: []cluster.KeyUsage{{Name: "local", Requests: 1}, {Name: "ann", Requests: 1, PromptTokens: 20, Tokens: 3}}},
		{Node: "b", Usage: []cluster.KeyUsage{{Name: "ann", Requests: 2, PromptTokens: 5, Tokens: 4}}},
		{Node: "c", Err: "it does not answer"},
	}
	wantJSON(t, as("root", "GET", "/v1/usage", "", 200), "silent", `["c"]`, "keys.1.name", `"local"`,
		"keys.0", `{"name": "ann", "requests": 3, "prompt_tokens": 25, "generation_tokens": 7}`)
}

func TestLogsAndAliasesNeedTheRoleToManage(t *testing.T) {
	node, as := withKeys(t)
	as("ann", "GET", "/v1/aliases", "", 403)
	as("ann", "GET", "/v1/nodes/b/log", "", 403)
	as("root", "GET", "/v1/nodes/b/log?lines=1001", "", 422)
	node.results = []cluster.QueryResult{{Lines: []string{"one"}, Cursor: "run-8"}}
	wantJSON(t, as("root", "GET", "/v1/nodes/b/log?after=run-7", "", 200), "lines", `["one"]`, "cursor", `"run-8"`)
	wantEqual(t, []any{node.queries[0].Node, *node.queries[0].Query.Log}, []any{cluster.NodeID("b"), cluster.LogQuery{After: "run-7", Lines: 100}})
}

func TestTheDashboardAsksForRequestsOnlyWhileThereAreSome(t *testing.T) {
	node := twoNodes()
	node.view.State.Records, node.view.State.Instances = nil, nil
	for i := range node.view.Nodes {
		node.view.Nodes[i].Status.Runners = nil
	}
	node.results = []cluster.QueryResult{{Requests: []cluster.RequestSummary{{ID: "abc", Model: "org/model"}}}}
	synctest.Test(t, func(t *testing.T) {
		if page := markup(t, node, "/ui/live?part=requests"); len(node.queries) > 0 || !strings.Contains(page, "No request") {
			t.Errorf("an idle cluster was asked %v, and shows %s", node.queries, page)
		}
		node.view.Requests = 1
		if page := markup(t, node, "/ui/live?part=requests"); !strings.Contains(page, `data-request="abc"`) {
			t.Errorf("a busy cluster shows %s", page)
		}
	})
}

type brokenWriter struct{ *httptest.ResponseRecorder }

func (brokenWriter) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestAStreamWhoseClientHasGoneIsLoggedAsCancelled(t *testing.T) {
	var log strings.Builder
	node := answering()
	node.config.Log = slog.New(slog.NewTextHandler(&log, nil))
	node.handler().ServeHTTP(brokenWriter{httptest.NewRecorder()}, localRequest("POST", "/api/chat", chat("")))
	if !strings.Contains(log.String(), "outcome=cancelled") {
		t.Errorf("the log has %s", &log)
	}
}
