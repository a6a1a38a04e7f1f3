package http

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"exo/core/inference"
)

func tracing(t *testing.T) *fakeNode {
	node := answering()
	node.config.Tracing, node.config.TracesDir = true, t.TempDir()
	return node
}

func TestATraceJoinsTheRanksAndAttemptsOfARequest(t *testing.T) {
	node := tracing(t)
	node.outputs[1].Trace = &inference.Trace{Spans: []inference.Span{
		{Name: "layers", Category: "decode/compute", StartUs: 0, DurationUs: 10},
		{Name: "layers", Category: "decode/compute", Rank: 1, StartUs: 10, DurationUs: 30},
	}}
	node.outputs[3].Attempt, node.outputs[3].Trace = 2, &inference.Trace{Spans: []inference.Span{{Name: "layers", Category: "decode/compute", DurationUs: 20}}}
	id := at(t, node.call(t, "POST", chatPath, chat(""), 200), "id").(string)
	if !node.requests[0].Prompt.Trace {
		t.Error("the runner was not asked to trace")
	}

	task := at(t, node.call(t, "GET", "/v1/traces", "", 200), "traces.0.taskId").(string)
	if !strings.HasSuffix(id, task) {
		t.Errorf("the reply is %s, and the trace %s", id, task)
	}
	wantJSON(t, node.call(t, "GET", "/v1/traces/"+task+"/stats", "", 200),
		"byCategory.decode/compute", `{"totalUs": 60, "count": 3, "minUs": 10, "maxUs": 30, "avgUs": 20}`,
		"byRank.1", `{"byCategory": {"decode/compute": {"totalUs": 30, "count": 1, "minUs": 30, "maxUs": 30, "avgUs": 30}}}`)
	if raw := node.call(t, "GET", "/v1/traces/"+task+"/raw", "", 200); strings.Contains(raw, "Hel") {
		t.Errorf("the answer is in %s", raw)
	}
	wantJSON(t, node.call(t, "GET", "/v1/feature-flags", "", 200), "tracing", "true")
}

func TestStoredTracesHavePythonExosShapes(t *testing.T) {
	node := answering()
	node.config.TracesDir = t.TempDir()
	if err := os.CopyFS(node.config.TracesDir, os.DirFS("../testdata/traces")); err != nil {
		t.Fatal(err)
	}
	stored, _ := os.ReadFile("../testdata/traces/v1/trace_task.json")
	wantJSON(t, node.call(t, "GET", "/v1/traces", "", 200), "traces", fmt.Sprintf(
		`[{"taskId": "task", "modelId": "org/model", "createdAt": "2026-01-02T03:04:05.000000+00:00", "fileSize": %d}]`, len(stored)))
	wantJSON(t, node.call(t, "GET", "/v1/traces/task", "", 200), "taskId", `"task"`,
		"traces.1", `{"name": "layers", "startUs": 1767323045000100, "durationUs": 50, "rank": 1, "category": "decode/compute"}`)
	wantJSON(t, node.call(t, "GET", "/v1/traces/task/stats", "", 200), "totalWallTimeUs", "150")
	raw := node.serve(localRequest("GET", "/v1/traces/task/raw", ""))
	if !bytes.Equal(raw.Body.Bytes(), stored) || raw.Header().Get("Content-Disposition") != `attachment; filename="trace_task.json"` {
		t.Errorf("got %v and %s", raw.Header(), raw.Body)
	}

	node.call(t, "POST", "/v1/traces/delete", `{}`, 400)
	node.call(t, "POST", "/v1/traces/delete", `{"taskIds": ["task", "../x"]}`, 400)
	wantJSON(t, node.call(t, "POST", "/v1/traces/delete", `{"taskIds": ["task", "other"]}`, 200), "", `{"deleted": ["task"], "notFound": ["other"]}`)
	for _, part := range []string{"", "/stats", "/raw"} {
		node.call(t, "GET", "/v1/traces/task"+part, "", 404)
	}

	node.call(t, "POST", chatPath, chat(""), 200)
	if wantJSON(t, node.call(t, "GET", "/v1/traces", "", 200), "traces", "[]"); node.requests[0].Prompt.Trace {
		t.Error("a request was traced unasked")
	}
}

func TestTracesAreBoundedInNumberAndSize(t *testing.T) {
	node := tracing(t)
	for range 101 {
		node.call(t, "POST", chatPath, chat(""), 200)
	}
	node.outputs[1].Trace = &inference.Trace{Spans: make([]inference.Span, 21_000)}
	node.call(t, "POST", chatPath, chat(""), 200)

	list := node.call(t, "GET", "/v1/traces", "", 200)
	if kept := len(at(t, list, "traces").([]any)); kept != 100 || at(t, list, "traces.0.taskId") != string(node.requests[101].Request) {
		t.Fatalf("kept %d traces, or not the newest first", kept)
	}
	wantJSON(t, node.call(t, "GET", "/v1/traces/"+string(node.requests[101].Request)+"/stats", "", 200), "byCategory.untraced.count", "1")
	if spans := len(at(t, node.call(t, "GET", "/v1/traces/"+string(node.requests[101].Request), "", 200), "traces").([]any)); spans > 20_002 {
		t.Errorf("kept %d spans", spans)
	}
	node.call(t, "GET", "/v1/traces/"+string(node.requests[1].Request), "", 404)
}
