package metrics

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"exo/core"
	"exo/core/effect"
	"exo/core/wire"
)

func TestEventsAreCounted(t *testing.T) {
	m := New("test")
	m.Note(effect.Note{Kind: effect.NoteVerdict, Cause: wire.CauseFrozen})
	m.Note(effect.Note{Kind: effect.NoteRecovery, Cause: wire.CauseFrozen, Took: 2 * time.Second})
	m.Note(effect.Note{Kind: effect.NoteResume})
	m.Note(effect.Note{Kind: effect.NoteUnreadable})
	m.Note(effect.Note{Kind: effect.NotePeer})
	m.Delivered(wire.Output{Prefill: &wire.Prefill{Total: 9}}, time.Second)
	m.Delivered(wire.Output{Tokens: []int32{1}}, 3*time.Second)
	m.Delivered(wire.Output{Position: 1, Tokens: []int32{2}, Finish: &wire.Finish{Reason: wire.Stopped, PromptTokens: 9}}, 4*time.Second)
	m.Cancelled()

	reply := httptest.NewRecorder()
	view := func() core.View { return core.View{Self: "a", Nodes: make([]core.NodeView, 1)} }
	m.Handler(view, func() uint64 { return 0 }).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))

	lines := strings.Split(reply.Body.String(), "\n")
	for _, want := range []string{
		`exo_runner_failures_total{cause="frozen"} 1`, `exo_recoveries_total{cause="frozen"} 1`, "exo_recovery_seconds_sum 2",
		"exo_resumed_requests_total 1", "exo_unreadable_messages_total 1", "exo_time_to_first_token_seconds_sum 3",
		"exo_generation_tokens_total 2", "exo_prompt_tokens_total 9", `exo_requests_total{outcome="stop"} 1`,
		`exo_requests_total{outcome="cancelled"} 1`, "exo_is_master 0",
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
