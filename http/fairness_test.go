package http

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestTheJobsOfOneRequestShareAGroup(t *testing.T) {
	const picture = `{"model": "m", "prompt": "a cat"}`
	type request struct {
		node       *fakeNode
		path, body string
		jobs       int
	}
	requests := []request{
		{answering(), chatPath, chat(`, "n": 3`), 3},
		{answering(), "/v1/completions", `{"model": "org/model", "prompt": ["a", "b"]}`, 2},
		{answering(), messagesPath + "/count_tokens", message(""), 1},
		{embedding(1), "/v1/embeddings", `{"model": "m", "input": [` + strings.Repeat(`"a", `, 64) + `"b"]}`, 2},
		{embedding(1), "/api/embed", `{"model": "m", "input": "a"}`, 1},
		{imageModel(), "/v1/images/generations", picture, 1},
	}
	for _, d := range dialects {
		requests = append(requests, request{answering(), d.path, d.body, 1})
	}
	groups := []string{""}
	for _, r := range requests {
		r.node.call(t, "POST", r.path, r.body, 200)
		first := r.node.requests[0].Prompt
		if len(r.node.requests) != r.jobs || first.Caller == "" || slices.Contains(groups, first.Group) {
			t.Errorf("%s makes %d jobs, for caller %q in group %q", r.path, len(r.node.requests), first.Caller, first.Group)
		}
		groups = append(groups, first.Group)
		for _, job := range r.node.requests {
			wantEqual(t, [2]string{job.Prompt.Caller, job.Prompt.Group}, [2]string{first.Caller, first.Group})
		}
	}
}

func TestACallerIsItsKeyOrElseItsAddress(t *testing.T) {
	node, _ := withKeys(t)
	node.config.Guard.Open = netip.Addr.IsPrivate
	var callers []string
	var got []int
	for _, from := range [][2]string{
		{"10.0.0.1:1", "exo-key-ann"}, {"10.0.0.2:1", "exo-key-ann"}, {"10.0.0.1:1", "exo-key-bob"},
		{"10.0.0.1:1", ""}, {"10.0.0.1:2", "a placeholder"}, {"10.0.0.2:1", ""},
	} {
		request := localRequest("POST", chatPath, chat(""))
		request.RemoteAddr = from[0]
		request.Header.Set("X-Api-Key", from[1])
		wantEqual(t, node.serve(request).Code, 200)
		caller := node.requests[len(node.requests)-1].Prompt.Caller
		callers = append(callers, caller)
		got = append(got, slices.Index(callers, caller))
	}
	wantEqual(t, got, []int{0, 0, 2, 3, 3, 5})
}
