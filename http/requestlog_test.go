package http

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"

	"exo/core/inference"
)

func TestEachRequestIsLoggedUnderTheIDInItsReply(t *testing.T) {
	var log bytes.Buffer
	node := answering()
	node.config.Guard.ClusterKey = "exo-sesame"
	node.config.Log = slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	node.outputs[3].Finish = &inference.Finish{Reason: inference.Errored, Error: "cannot read sesame"}

	for _, c := range []struct{ method, path, id, key, want string }{
		{"POST", chatPath + "?word=sesame", "proxy-7", "exo-sesame", "INFO 200 org/model failed"},
		{"GET", "/node_id", "not an id", "exo-sesame", "DEBUG 200  "},
		{"POST", "/ui/markdown", "", "exo-sesame", "DEBUG 200  "},
		{"POST", chatPath, "", "exo-sesame2", "INFO 401  "},
	} {
		log.Reset()
		request := localRequest(c.method, c.path, `{"model": "org/model", "stream": true, "messages": [{"role": "user", "content": "sesame"}]}`)
		request.Header.Set("X-Request-Id", c.id)
		request.Header.Set("X-Api-Key", c.key)
		id := node.serve(request).Header().Get("X-Request-Id")

		var line struct {
			ID                    string `json:"request_id"`
			Level, Model, Outcome string
			Status                int
		}
		if err := json.Unmarshal(log.Bytes(), &line); err != nil || id == "" || line.ID != id || (id == c.id) != (c.id == "proxy-7") {
			t.Errorf("the reply has id %q, and the log %s (%v)", id, &log, err)
		}
		if got := fmt.Sprintf("%s %d %s %s", line.Level, line.Status, line.Model, line.Outcome); got != c.want || strings.Contains(log.String(), "sesame") || strings.Contains(log.String(), "Hel") {
			t.Errorf("logged %s, want %s and no secret", &log, c.want)
		}
	}
}

func TestPollingTheOverviewIsLoggedOnlyIfItFails(t *testing.T) {
	var log bytes.Buffer
	node := twoNodes()
	node.config.Guard.ClusterKey = "exo-sesame"
	node.config.Log = slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	for key, logged := range map[string]bool{"exo-sesame": false, "exo-wrong": true} {
		log.Reset()
		request := localRequest("GET", "/v1/cluster", "")
		request.Header.Set("X-Api-Key", key)
		if node.serve(request); (log.Len() > 0) != logged {
			t.Errorf("with the key %s, the log has %q", key, &log)
		}
	}
}

func TestAClientThatLeavesIsLoggedAs499(t *testing.T) {
	var log bytes.Buffer
	node := answering()
	node.config.Log = slog.New(slog.NewJSONHandler(&log, nil))
	gone, leave := context.WithCancel(t.Context())
	leave()
	for _, d := range dialects {
		log.Reset()
		node.handler().ServeHTTP(httptest.NewRecorder(), localRequest("POST", d.path, d.with(`"stream": false`)).WithContext(gone))
		wantJSON(t, log.String(), "level", `"INFO"`, "status", "499", "outcome", `"cancelled"`)
	}
}
