package http

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/core/input"
	"exo/core/wire"
	"exo/http/internal/relay"
	"exo/http/metrics"
)

// A dialect is a route that generates, and where its errors keep their message.
type dialect struct{ path, body, message string }

var dialects = []dialect{
	{chatPath, chat(""), "error.message"},
	{"/v1/completions", `{"model": "org/model", "prompt": "Hi"}`, "error.message"},
	{responsesPath, response(""), "error.message"},
	{messagesPath, message(""), "error.message"},
	{"/api/chat", chat(""), "error"},
	{"/api/generate", `{"model": "org/model", "prompt": "Hi"}`, "error"},
}

func (d dialect) with(fields string) string {
	return strings.TrimSuffix(d.body, "}") + ", " + fields + "}"
}

func handlerOf(node relay.Node) http.Handler {
	return New(Config{Management: Management{Node: node}, Guard: Guard{Keys: &Keyring{}, Local: netip.Addr.IsLoopback}, RecordUsage: metrics.New("test").Used})
}

// keep is like call, but reuses one handler, so that state carries over.
func (n *fakeNode) keep() func(t *testing.T, method, path, body string, status int) string {
	handler := handlerOf(n)
	return func(t *testing.T, method, path, body string, status int) string {
		t.Helper()
		reply := httptest.NewRecorder()
		if handler.ServeHTTP(reply, localRequest(method, path, body)); reply.Code != status {
			t.Fatalf("%s %s: got %d %s, want %d", method, path, reply.Code, reply.Body, status)
		}
		return reply.Body.String()
	}
}

func TestEveryDialectHasItsOwnErrors(t *testing.T) {
	for _, d := range dialects {
		for _, body := range []string{d.with(`"stream": true`), d.with(`"stream": false`)} {
			for _, node := range []*fakeNode{
				{err: &cluster.StatusError{Code: cluster.Busy, Reason: "full"}},
				{outputs: []inference.Output{{Finish: &inference.Finish{Reason: inference.Errored, Error: "full", Overloaded: true}}}},
			} {
				busy := node.serve(localRequest("POST", d.path, body))
				if busy.Code != 429 || busy.Header().Get("Retry-After") == "" || at(t, busy.Body.String(), d.message) != "full" {
					t.Errorf("%s, when busy, answers %d %v %s", d.path, busy.Code, busy.Header(), busy.Body)
				}
			}
		}
	}
}

func TestNamesOfModels(t *testing.T) {
	const known = "Org/Tide-135M-Instruct"
	node := answering().holding(cluster.Card{Model: known})
	for _, name := range []string{known, known + ":latest", "hf.co/" + known, strings.ToLower(known)} {
		wantJSON(t, node.call(t, "POST", chatPath, chat(`, "model": "`+name+`"`), 200), "model", `"`+name+`"`)
		wantEqual(t, node.requests[len(node.requests)-1].Model, known)
	}

	node.outputs, node.err = nil, &cluster.StatusError{Code: cluster.NotFound}
	for name, hint := range map[string]string{
		"Org/Tide-135M-Instrcut": `Did you mean "` + known + `"? To fetch it, run: exo pull Org/Tide-135M-Instrcut`,
		"tide":                   `Did you mean "` + known + `"?`,
		"other/model:latest":     "These are here: " + known + ". To fetch it, run: exo pull other/model",
		"a/b;reboot":             "exo pull OWNER/NAME",
	} {
		for _, d := range dialects {
			if got := at(t, node.call(t, "POST", d.path, d.with(`"model": "`+name+`"`), 404), d.message).(string); !strings.Contains(got, hint) {
				t.Errorf("%s says %q, want %q in it", d.path, got, hint)
			}
		}
	}
}

func TestBodiesAsPeopleSendThem(t *testing.T) {
	for _, d := range dialects {
		wide := []byte{0xff, 0xfe}
		for _, unit := range utf16.Encode([]rune(d.body)) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		for _, body := range []string{"\ufeff" + d.body + "\r\n", string(wide), d.with(`"new": {"text": "\\\"` + strings.Repeat("[", 200) + `"}`)} {
			request := localRequest("POST", d.path, body)
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			if reply := answering().serve(request); reply.Code != 200 {
				t.Errorf("%s %q: got %d %s", d.path, body, reply.Code, reply.Body)
			}
		}
	}
}

func TestWhatWouldChangeTheAnswerIsRefusedByName(t *testing.T) {
	const cited = `{"type": "document", "source": {"type": "text", "data": "a"}, "citations": {"enabled": true}}`
	completions, generate := dialects[1], dialects[5]
	for _, c := range []struct {
		dialect
		fields, name string
	}{
		{dialects[0], `"bad_words": ["a"]`, "bad_words"},
		{completions, `"allowed_token_ids": [1]`, "allowed_token_ids"},
		{completions, `"prompt_logprobs": 0`, "prompt_logprobs"},
		{generate, `"context": [1]`, "context"},
		{dialects[3], `"messages": [{"role": "user", "content": [` + cited + `]}]`, "messages[0].content[0].citations"},
	} {
		if got := at(t, answering().call(t, "POST", c.path, c.with(c.fields), 400), c.message).(string); !strings.HasPrefix(got, c.name+":") {
			t.Errorf("%s says %q, want it to name %s", c.path, got, c.name)
		}
	}

	node := answering()
	node.call(t, "POST", completions.path, completions.with(
		`"min_tokens": 0, "ignore_eos": false, "stop_token_ids": [ ], "response_format": {"type": "json_object"}`), 200)
	wantEqual(t, node.requests[0].Prompt.Schema, `{"type":"object"}`)
}

func TestCallsAreLimitedOverTheWholeConversation(t *testing.T) {
	many := func(element string, n int) string { return "[" + strings.Repeat(element+",", n-1) + element + "]" }
	const call = `{"type": "tool_use", "name": "f", "function": {"name": "f"}}`
	turns := many(`{"role": "assistant", "tool_calls": `+many(call, 1000)+`}`, 17)
	for d, fields := range map[dialect]string{
		dialects[0]: `"messages": ` + turns,
		dialects[2]: `"chat_template_messages": ` + turns,
		dialects[3]: `"messages": ` + many(`{"role": "assistant", "content": `+many(call, 1000)+`}`, 17),
		dialects[4]: `"messages": ` + turns,
	} {
		if got := answering().call(t, "POST", d.path, d.with(fields), 400); !strings.Contains(got, "as many calls") {
			t.Errorf("%s says %s", d.path, got)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestOversizedBodyIsRefused(t *testing.T) {
	for _, d := range dialects {
		for _, length := range []int64{-1, 1 << 30} {
			request := localRequest("POST", d.path, "")
			request.Body, request.ContentLength = io.NopCloser(endless{}), length
			if reply := answering().serve(request); reply.Code != http.StatusRequestEntityTooLarge || at(t, reply.Body.String(), d.message) == "" {
				t.Errorf("%s with length %d: got %d", d.path, length, reply.Code)
			}
		}
	}
}

// A slowNode generates a token a second but outputs no text, as during a long tool call.
type slowNode struct {
	fakeNode
	working map[inference.RequestID]context.Context
}

func (n *slowNode) Generate(ctx context.Context, request input.Generate) (<-chan *inference.Output, func() error) {
	n.working = map[inference.RequestID]context.Context{request.Request: ctx}
	outputs := make(chan *inference.Output, 100)
	go func() {
		defer close(outputs)
		for time.Sleep(15 * time.Second); ctx.Err() == nil; time.Sleep(time.Second) {
			outputs <- &inference.Output{Tokens: []int32{1}}
		}
	}()
	return outputs, ctx.Err
}

// A watchedReply records the longest gap between writes.
type watchedReply struct {
	*httptest.ResponseRecorder
	last    time.Time
	longest time.Duration
	err     error
}

func (w *watchedReply) Write(data []byte) (int, error) {
	w.longest, w.last = max(w.longest, time.Since(w.last)), time.Now()
	if w.err != nil {
		return 0, w.err
	}
	return w.ResponseRecorder.Write(data)
}

func TestStreamsStayAliveUntilTheyAreCancelled(t *testing.T) {
	for _, d := range dialects {
		synctest.Test(t, func(t *testing.T) {
			node := &slowNode{}
			handler, reply := handlerOf(node), &watchedReply{ResponseRecorder: httptest.NewRecorder(), last: time.Now()}
			go handler.ServeHTTP(reply, localRequest("POST", d.path, d.with(`"stream": true`)))
			time.Sleep(time.Minute)
			synctest.Wait()
			for id, work := range node.working {
				for _, status := range []int{200, 404} {
					cancel := httptest.NewRecorder()
					handler.ServeHTTP(cancel, localRequest("POST", "/v1/cancel/resp_"+string(id), ""))
					synctest.Wait()
					if cancel.Code != status || work.Err() == nil {
						t.Errorf("%s: cancelling gives %d, and the work has error %v", d.path, cancel.Code, work.Err())
					}
				}
			}
			if reply.longest > 10*time.Second || !strings.Contains(reply.Body.String(), "the request was cancelled") {
				t.Errorf("%s was silent for %s, and sent %s", d.path, reply.longest, reply.Body)
			}
			time.Sleep(2 * time.Second)
		})
	}
}

func TestAClientThatCannotBeReachedStopsTheWork(t *testing.T) {
	for _, d := range dialects {
		synctest.Test(t, func(t *testing.T) {
			node := &slowNode{}
			reply := &watchedReply{ResponseRecorder: httptest.NewRecorder(), err: errors.New("timed out")}
			handlerOf(node).ServeHTTP(reply, localRequest("POST", d.path, d.with(`"stream": true`)))
			for _, work := range node.working {
				wantEqual(t, work.Err(), context.Canceled)
			}
			time.Sleep(time.Minute)
		})
	}
}

// described lists the operations of /openapi.json, as method and path.
func described(t *testing.T) (operations [][2]string) {
	for path, methods := range at(t, answering().call(t, "GET", "/openapi.json", "", 200), "paths").(map[string]any) {
		for method := range methods.(map[string]any) {
			operations = append(operations, [2]string{strings.ToUpper(method), path})
		}
	}
	return operations
}

func TestDescriptionAndManualHaveEveryRoute(t *testing.T) {
	var manual []byte
	for _, page := range []string{"api", "management-api", "metrics", "retrieval-api"} {
		text, err := os.ReadFile("../docs/reference/" + page + ".md")
		if err != nil {
			t.Fatal(err)
		}
		manual = append(manual, text...)
	}
	unseen := map[string]bool{}
	for _, match := range regexp.MustCompile("`((?:GET|POST|PUT|PATCH|DELETE) /[^`? ]*)").FindAllSubmatch(manual, -1) {
		unseen[string(match[1])] = true
	}
	for _, operation := range described(t) {
		route := operation[0] + " " + operation[1]
		if !unseen[route] && operation[0] != "HEAD" && !strings.HasPrefix(operation[1], "/ollama/") {
			t.Errorf("the manual lacks %s", route)
		}
		delete(unseen, route)
	}
	if len(unseen) > 0 {
		t.Errorf("/openapi.json lacks %v", unseen)
	}
	wantJSON(t, strings.ReplaceAll(answering().call(t, "GET", "/openapi.json", "", 200), "application/json", "json"),
		"paths./v1/chat/completions.post.requestBody.content.json.schema.properties.temperature", `{"type": "number"}`)
	wantJSON(t, strings.ReplaceAll(answering().call(t, "GET", "/openapi.json", "", 200), "application/json", "json"),
		"paths./v1/chat/completions.post.requestBody.content.json.schema.properties.stop", `{}`)
}

func TestAKeyGuardsEveryDescribedRouteButTheProbes(t *testing.T) {
	const key = "exo-sesame"
	node := answering()
	node.config.Guard.ClusterKey = key
	probes := regexp.MustCompile(`^(/ollama)?/(healthz|readyz)?$`)
	for _, operation := range described(t) {
		for _, shown := range []string{"", "Bearer", "Bearer " + key[:5], "Bearer " + key + "x", "Basic " + key, key} {
			request := localRequest(operation[0], operation[1], message(`, "model_id": "org/model"`))
			request.Header.Set("Authorization", shown)
			if probes.MatchString(operation[1]) {
				continue
			}
			if reply := node.serve(request); reply.Code != 401 || reply.Header().Get("WWW-Authenticate") == "" {
				t.Errorf("%s with %q: got %d", operation, shown, reply.Code)
			}
		}
	}
	if len(node.requests)+len(node.commands) > 0 {
		t.Errorf("the node got %+v and %+v", node.requests, node.commands)
	}
	wantJSON(t, node.call(t, "POST", chatPath, chat(""), 401), "error.code", `"invalid_api_key"`)
	wantJSON(t, node.call(t, "POST", messagesPath, message(""), 401), "error.type", `"authentication_error"`)
	node.call(t, "GET", "/healthz", "", 200)

	for _, headers := range [][2]string{{"Bearer " + key, ""}, {"bearer  " + key, "placeholder"}, {"Bearer placeholder", key}} {
		request := localRequest("POST", chatPath, chat(""))
		request.Header.Set("Authorization", headers[0])
		request.Header.Set("X-Api-Key", headers[1])
		if reply := node.serve(request); reply.Code != 200 {
			t.Errorf("with %q: got %d", headers, reply.Code)
		}
	}
}

// Whatever a body holds, it gets an answer or a 4xx in JSON, and what reaches the node can be sent on.
func FuzzRequests(f *testing.F) {
	paths := []string{"/v1/embeddings", "/api/embed", "/api/embeddings", "/api/show", "/bench/chat/completions", messagesPath + "/count_tokens"}
	for _, d := range dialects {
		paths = append(paths, d.path)
	}
	for i := range paths {
		for _, fields := range []string{
			`"prompt": [[1, 2]], "input": ["a"], "n": 2, "logit_bias": {"1": 1}, "stream": true`,
			`"prompt": "a", "options": {"seed": 1, "stop": "x"}, "keep_alive": "1m", "format": {}, "think": true, "dimensions": 1`,
			`"tools": [{"name": "a"}, {"type": "namespace", "name": "b", "tools": [{"type": "custom", "name": "c"}]}],
				"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"name": "a"}]}, "text": {"format": {"type": "json_schema", "schema": {}}},
				"input": [{"role": "user", "content": "a"}, {"type": "reasoning", "summary": []}, {"type": "shell_call", "action": {}}, {"type": "shell_call_output", "output": []}]`,
			`"system": [{"type": "text"}], "thinking": {"type": "enabled"}, "messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "a"}}],
				"content": [{"type": "tool_use", "input": {}}, {"type": "tool_result", "content": [{"type": "document", "source": {"type": "content", "content": "a"}}]}]}]`,
		} {
			f.Add(uint8(i), []byte(message(", "+fields)))
		}
	}
	node := calling()
	handler := handlerOf(node)
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		node.requests = nil
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, localRequest("POST", paths[int(which)%len(paths)], string(body)))
		if reply.Code != 200 && (reply.Code/100 != 4 || !json.Valid(reply.Body.Bytes()) || len(node.requests) > 0) {
			t.Fatalf("got %d %s, after %d requests", reply.Code, reply.Body, len(node.requests))
		}
		for _, request := range node.requests {
			job := inference.Job{Prompt: request.Prompt}
			_, _, decodeErr := wire.Decode(wire.Encode(1, &wire.Dispatch{Job: job}))
			if _, err := json.Marshal(job); err != nil || decodeErr != nil {
				t.Fatal(err, decodeErr)
			}
		}
	})
}
