package http

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/core/inference"
	"exo/core/input"
)

const neighbour = "192.168.1.9:1"

func keyNamed(name string, role cluster.Role, limit int) cluster.APIKey {
	return cluster.APIKey{Hash: fmt.Sprintf("%x", sha256.Sum256([]byte("exo-key-"+name))), Name: name, Role: role, MaxConcurrent: limit}
}

// withKeys returns a node, and a way to call it from another computer with the key of a name.
func withKeys(t *testing.T) (*fakeNode, func(key, method, path, body string, status int) string) {
	node := answering()
	node.view.Nodes = twoNodes().view.Nodes
	node.keys.Set([]cluster.APIKey{keyNamed("ann", cluster.RoleUse, 0), keyNamed("bob", cluster.RoleUse, 2), keyNamed("root", cluster.RoleManage, 0)})
	handler := node.handler()
	return node, func(key, method, path, body string, status int) string {
		t.Helper()
		request, reply := localRequest(method, path, body), httptest.NewRecorder()
		request.RemoteAddr, request.Host = neighbour, "exo.example.com"
		request.Header.Set("Authorization", "Bearer exo-key-"+key)
		if handler.ServeHTTP(reply, request); reply.Code != status && status != 0 {
			t.Fatalf("%s %s as %s: got %d %s, want %d", method, path, key, reply.Code, reply.Body, status)
		}
		return reply.Body.String()
	}
}

func TestWhoGetsInWithoutAKey(t *testing.T) {
	const local = "127.0.0.1:1"
	for _, c := range []struct {
		open                         bool
		caller, host, origin, header string
		status                       int
	}{
		{false, local, "10.0.0.1:52415", "", "", 200},
		{false, "[::1]:1", "[::1]:52415", "http://localhost:3000", "", 200},
		{false, local, "Studio.LOCAL.:52415", "http://studio.local.:52415", "", 200},
		{false, local, "studio", "https://chat.example", "", 200},
		{false, local, "exo.example", "", "", 200},
		{false, local, "localhost", "app://obsidian.md", "", 200},
		{false, local, "localhost", "vscode-webview://1a2b", "", 200},
		{false, local, "localhost", "vscode-file://vscode-app", "", 200},
		{false, local, "localhost", "", "X-Api-Key: a placeholder", 200},
		{false, local, "localhost", "", "X-Api-Key: exo-key-revoked", 401},
		{false, local, "localhost", "", "X-Forwarded-For: 203.0.113.9", 401},
		{false, local, "localhost", "", "Forwarded: for=203.0.113.9", 401},
		{false, neighbour, "localhost", "", "", 401},
		{false, neighbour, "localhost", "", "X-Forwarded-For: 127.0.0.1", 401},
		{false, local, "rebound.example", "", "", 403},
		{false, local, "rebound.local", "", "", 403},
		{false, local, "localhost", "https://localhost.example", "", 403},
		{false, local, "localhost", "null", "", 403},
		{true, neighbour, "other.local", "", "", 200},
		{true, neighbour, "rebound.example", "", "", 403},
		{true, neighbour, "localhost", "app://obsidian.md", "", 403},
		{true, "203.0.113.9:1", "localhost", "", "", 401},
	} {
		node := twoNodes()
		node.config.Guard = Guard{Hostname: "studio.local", Hosts: []string{"exo.example"}, Origins: []string{"https://chat.example/"}}
		if c.open {
			node.config.Guard.Open = netip.Addr.IsPrivate
		}
		request := localRequest("DELETE", "/instance/split", "")
		request.RemoteAddr, request.Host = c.caller, c.host
		request.Header.Set("Origin", c.origin)
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			request.Header.Set(name, value)
		}
		reply := node.serve(request)
		if allowed := c.status == 200; reply.Code != c.status || allowed != (len(node.commands) == 1) ||
			(c.status != 403) != (reply.Header().Get("Access-Control-Allow-Origin") == c.origin) && c.origin != "" ||
			(c.status == 401 && !strings.Contains(reply.Body.String(), "exo api-key create")) {
			t.Errorf("%+v: got %d %s after %d commands", c, reply.Code, reply.Body, len(node.commands))
		}
	}
}

func TestAForeignPageMayOnlyAskToSendAKey(t *testing.T) {
	for headers, status := range map[string]int{"content-type": 403, "authorization,content-type": 200, "x-api-key": 200} {
		request := localRequest("OPTIONS", chatPath, "")
		request.Header = http.Header{
			"Origin": {"https://page.example"}, "Access-Control-Request-Method": {"POST"}, "Access-Control-Request-Headers": {headers},
		}
		if reply := twoNodes().serve(request); reply.Code != status {
			t.Errorf("a preflight for %s gets %d", headers, reply.Code)
		}
	}
}

func TestAnotherComputerGetsOnlyTheProbesWithoutAKey(t *testing.T) {
	node, probes := twoNodes(), regexp.MustCompile(`^(/ollama)?/(healthz|readyz)?$`)
	for _, operation := range described(t) {
		request := localRequest(operation[0], operation[1], message(`, "model_id": "org/model"`))
		request.RemoteAddr = neighbour
		if reply := node.serve(request); (reply.Code == 401) == probes.MatchString(operation[1]) {
			t.Errorf("%s: got %d", operation, reply.Code)
		}
	}
	if len(node.requests)+len(node.commands)+len(node.asked) > 0 {
		t.Errorf("the node got %+v, %+v and %+v", node.requests, node.commands, node.asked)
	}
}

func TestTheRoleToUseChangesNothing(t *testing.T) {
	node, call := withKeys(t)
	inference := regexp.MustCompile(`^(/ollama|/bench)?(/api)?(/v1)?/(chat|completions|infill|tokenize|detokenize|embed|v2/rerank|rerank|audio|responses|messages|images|cancel|api/(chat|generate|embed|show)|onboarding)`)
	for _, operation := range described(t) {
		method, path := operation[0], operation[1]
		reads := (method == "GET" || method == "HEAD") && !strings.HasPrefix(path, "/v1/keys") && !strings.HasPrefix(path, "/v1/traces")
		if !reads && !inference.MatchString(path) && !strings.Contains(call("ann", method, path, "{}", 403), "--role manage") {
			t.Errorf("%s names no remedy", operation)
		}
	}
	call("ann", "GET", "/ui/keys", "", 403)
	if len(node.commands)+len(node.asked) > 0 {
		t.Errorf("the node got %+v and %+v", node.commands, node.asked)
	}
	for _, d := range dialects {
		call("ann", "POST", d.path, d.body, 200)
	}
	call("ann", "GET", "/v1/models", "", 200)
	call("ann", "POST", "/ui/markdown", `{"text": "a"}`, 200)
	call("root", "POST", "/v1/invitations", "", 200)
}

func TestKeysShareNoResponseAndNoCache(t *testing.T) {
	node, call := withKeys(t)
	made := call("ann", "POST", responsesPath, response(`, "cache_salt": "chosen"`), 200)
	id, item := at(t, made, "id").(string), at(t, made, "output.0.id").(string)
	for _, other := range []string{"bob", "root"} {
		call(other, "GET", responsesPath+"/"+id, "", 404)
		call(other, "DELETE", responsesPath+"/"+id, "", 404)
		call(other, "GET", responsesPath+"/"+id+"/input_items", "", 404)
		call(other, "POST", responsesPath+"/"+id+"/cancel", "", 404)
		call(other, "POST", responsesPath, response(`, "previous_response_id": "`+id+`"`), 400)
		call(other, "POST", responsesPath, `{"model": "org/model", "input": [{"type": "item_reference", "id": "`+item+`"}]}`, 400)
	}
	call("ann", "POST", responsesPath, response(`, "previous_response_id": "`+id+`"`), 200)
	call("bob", "POST", chatPath, chat(""), 200)
	node.call(t, "POST", chatPath, chat(""), 200)

	var salts []string
	for _, request := range node.requests {
		salts = append(salts, request.Prompt.CacheSalt)
	}
	if ann, bob := keyNamed("ann", "", 0).Hash, keyNamed("bob", "", 0).Hash; !slices.Equal(salts, []string{ann, ann, bob, ""}) {
		t.Errorf("the salts are %q", salts)
	}
}

func TestARequestCountsOnceAgainstItsKeysLimitAndInItsMetrics(t *testing.T) {
	node, call := withKeys(t)
	node.outputs = []inference.Output{
		{Prefill: &inference.Prefill{Total: 7}}, {Tokens: []int32{1, 2}}, {Tokens: []int32{3}, Finish: &inference.Finish{Reason: inference.Length, PromptTokens: 7}},
	}
	call("ann", "POST", chatPath, chat(""), 200)
	call("bob", "POST", chatPath, chat(`, "n": 2`), 200)
	if bob := keyNamed("bob", "", 0).Hash; !slices.Equal(node.asked, []input.AccessOp{input.Acquire{Hash: bob}, input.Release{Hash: bob}}) {
		t.Errorf("the node was asked %+v", node.asked)
	}

	node.asked, node.err = nil, &cluster.StatusError{Code: cluster.Busy, Reason: "at its limit"}
	wantJSON(t, call("bob", "POST", chatPath, chat(""), 429), "error.code", `"rate_limit_exceeded"`)
	if len(node.asked) != 1 || len(node.requests) != 3 {
		t.Errorf("a refused request led to %+v and %d requests", node.asked, len(node.requests))
	}
	metrics := call("ann", "GET", "/metrics", "", 200)
	for _, line := range []string{
		`exo_key_requests_total{key="bob"} 1`, `exo_key_prompt_tokens_total{key="bob"} 14`, `exo_key_generation_tokens_total{key="ann"} 3`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
}

// A waitingNode signals each request, and answers none.
type waitingNode struct {
	*fakeNode
	began chan inference.RequestID
}

func (n waitingNode) Generate(ctx context.Context, request input.Generate) (<-chan *inference.Output, func() error) {
	outputs := make(chan *inference.Output)
	context.AfterFunc(ctx, func() { close(outputs) })
	n.began <- request.Request
	return outputs, ctx.Err
}

func TestOnlyItsOwnKeyCancelsARequestAndARevocationEndsIt(t *testing.T) {
	node, keys := waitingNode{answering(), make(chan inference.RequestID)}, &Keyring{}
	ann, bob := keyNamed("ann", cluster.RoleUse, 0), keyNamed("bob", cluster.RoleUse, 0)
	keys.Set([]cluster.APIKey{ann, bob})
	handler := New(Config{Management: Management{Node: node}, Guard: Guard{Keys: keys, Local: netip.Addr.IsLoopback}, RecordUsage: func(string, int, int, int) {}})
	statusOf := func(key, path string) <-chan int {
		request, reply, status := localRequest("POST", path, chat("")), httptest.NewRecorder(), make(chan int, 1)
		request.Header.Set("X-Api-Key", "exo-key-"+key)
		go func() { handler.ServeHTTP(reply, request); status <- reply.Code }()
		return status
	}

	anns, annsID := statusOf("ann", chatPath), <-node.began
	bobs, bobsID := statusOf("bob", chatPath), <-node.began
	got := []int{<-statusOf("bob", "/v1/cancel/"+string(annsID))}
	keys.Set([]cluster.APIKey{bob})
	got = append(got, <-anns, <-statusOf("ann", chatPath), <-statusOf("bob", "/v1/cancel/"+string(bobsID)), <-bobs)
	if want := []int{404, 401, 401, 200, 499}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// A revokingNode revokes every key on any call, and then answers unless that cancelled the call.
type revokingNode struct {
	*fakeNode
	keys *Keyring
}

func (n revokingNode) Ask(ctx context.Context, op input.AccessOp) (cluster.Answer, error) {
	n.asked = append(n.asked, op)
	n.keys.Set(nil)
	if ctx.Done() != nil {
		<-ctx.Done()
	}
	return cluster.Answer{}, ctx.Err()
}

func TestAKeyThatIsRevokedDuringAManagementCall(t *testing.T) {
	for _, c := range []struct {
		method, path  string
		held          bool // the body comes only after the revocation
		status, asked int
	}{
		{"POST", "/v1/keys", true, 401, 0},
		{"POST", "/v1/keys", false, 401, 1},
		{"DELETE", "/v1/keys/root", false, 200, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			node := revokingNode{twoNodes(), &Keyring{}}
			node.keys.Set([]cluster.APIKey{keyNamed("root", cluster.RoleManage, 0)})
			body, sender := io.Pipe()
			defer body.Close()
			request, reply := httptest.NewRequest(c.method, c.path, body), httptest.NewRecorder()
			request.Header.Set("X-Api-Key", "exo-key-root")
			go New(Config{Management: Management{Node: node, PublicURL: func() string { return "" }}, Guard: Guard{Keys: node.keys, Local: netip.Addr.IsLoopback}}).ServeHTTP(reply, request)
			if synctest.Wait(); c.held {
				node.keys.Set(nil)
				synctest.Wait()
			}
			go func() { _, _ = io.WriteString(sender, `{"name": "late"}`); sender.Close() }()
			if synctest.Wait(); reply.Code != c.status || reply.Body.Len() == 0 || len(node.asked) != c.asked {
				t.Errorf("%+v: got %d %s after %+v", c, reply.Code, reply.Body, node.asked)
			}
		})
	}
}

func TestANewKeyIsShownOnceAndOnlyItsHashReachesTheNode(t *testing.T) {
	node := twoNodes()
	made := node.call(t, "POST", "/v1/keys", `{"name": "phone", "max_concurrent": 2}`, 200)
	secret := at(t, made, "key").(string)
	want := keyNamed(strings.TrimPrefix(secret, "exo-key-"), cluster.RoleUse, 2)
	want.Name = "phone"
	if key := node.asked[0].(input.AddKey).Key; !codec.Equal(key, want) || at(t, made, "sign_in_url") != "http://10.0.0.1:52415/#key="+secret {
		t.Fatalf("%s made %+v", made, key)
	}
	node.view.Keys = []cluster.APIKey{want}
	wantJSON(t, node.call(t, "GET", "/v1/keys", "", 200), "", `[{"name": "phone", "role": "use", "max_concurrent": 2}]`)

	node.err = &cluster.StatusError{Code: cluster.Conflict, Reason: "taken"}
	if refused := node.call(t, "POST", "/v1/keys", `{"name": "phone"}`, 409); strings.Contains(refused, "exo-key-") {
		t.Errorf("an error has a key: %s", refused)
	}
}
