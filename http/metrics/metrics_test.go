package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
)

func TestEventsAreCounted(t *testing.T) {
	m := New("test")
	m.Event(effect.Event{Kind: effect.EventRunnerFailed, Cause: cluster.CauseFrozen})
	m.Event(effect.Event{Kind: effect.EventRecovery, Cause: cluster.CauseFrozen, Took: 2 * time.Second})
	m.Event(effect.Event{Kind: effect.EventResume})
	m.Event(effect.Event{Kind: effect.EventUnreadable})
	m.Event(effect.Event{Kind: effect.EventPeer})
	m.Delivered(inference.Output{Prefill: &inference.Prefill{Total: 9}}, time.Second)
	m.Delivered(inference.Output{Tokens: []int32{1}}, 3*time.Second)
	m.Delivered(inference.Output{Position: 1, Tokens: []int32{2}, Finish: &inference.Finish{Reason: inference.Stopped, PromptTokens: 9}}, 4*time.Second)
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

func wantLines(t *testing.T, m *Metrics, view core.View, wanted ...string) string {
	t.Helper()
	reply := httptest.NewRecorder()
	m.Handler(func() core.View { return view }, func() uint64 { return 0 }).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, want := range wanted {
		if !strings.Contains(reply.Body.String(), "\nexo_"+want+"\n") {
			t.Errorf("the metrics lack exo_%s", want)
		}
	}
	return reply.Body.String()
}

var alone = core.View{Self: "a", Nodes: make([]core.NodeView, 1)}

func TestARequestsTimeIsDividedIntoQueuePrefillAndDecode(t *testing.T) {
	m := New("test")
	finish := &inference.Finish{Reason: inference.Length, PromptTokens: 30, CachedTokens: 10, PromptRate: 10, CompletionTokens: 2}
	for _, lastAttempt := range []uint64{1, 2} {
		r := m.Request("m")
		r.Delivered(inference.Output{Attempt: 1, Prefill: &inference.Prefill{Total: 30}}, time.Second)
		r.Delivered(inference.Output{Attempt: 1, Tokens: []int32{1}}, 5*time.Second)
		r.Delivered(inference.Output{Attempt: lastAttempt, Position: 1, Tokens: []int32{2}, Finish: finish}, 6*time.Second)
	}
	wantLines(t, m, alone,
		`request_queue_time_seconds_sum{model_name="m"} 3`, `request_prefill_time_seconds_sum{model_name="m"} 2`, // Not of the one that resumed.
		`request_decode_time_seconds_sum{model_name="m"} 2`, `e2e_request_latency_seconds_sum{model_name="m"} 12`,
		`inter_token_latency_seconds_count{model_name="m"} 2`, "time_to_first_token_seconds_sum 10",
		`prefix_cache_queries_total{model_name="m"} 60`, `prefix_cache_hits_total{model_name="m"} 20`,
		`request_success_total{finished_reason="length",model_name="m"} 2`)
}

func TestCallersCannotMultiplyLabels(t *testing.T) {
	m := New("test")
	m.Request("made/up").Delivered(inference.Output{Finish: &inference.Finish{Reason: inference.Rejected}}, 0)
	for i := range maxModels + 5 {
		m.Request(cluster.ModelID(fmt.Sprint("m\xff", i))).Delivered(inference.Output{Tokens: []int32{1}, Finish: &inference.Finish{Reason: inference.Stopped, CachedTokens: -1}}, 0)
	}
	if text := wantLines(t, m, alone, `request_success_total{finished_reason="stop",model_name="other"} 5`); strings.Contains(text, "made/up") {
		t.Error("a model that never answered has a label")
	}
}

func TestANodeReportsOnlyItsOwnRunnersLinksAndDownloads(t *testing.T) {
	a, b := cluster.Member{Node: "a", Boot: 1}, cluster.Member{Node: "b", Boot: 1}
	report := func(first, second cluster.Member, load cluster.Workload) cluster.RunnerReport {
		return cluster.RunnerReport{Assignment: cluster.Assignment{Instance: "i", Shards: []cluster.Shard{{Member: first}, {Member: second}}}, Load: load}
	}
	view := core.View{Self: "a", State: cluster.State{Records: []cluster.Record{{ID: "i", Spec: &cluster.InstanceSpec{Card: cluster.Card{Model: "m"}}}}}, Nodes: []core.NodeView{
		{Member: a, Usage: &cluster.Usage{Milliwatts: 1500}, Status: cluster.NodeStatus{
			Runners: []cluster.RunnerReport{
				report(a, b, cluster.Workload{Running: 2, Waiting: 1, CacheUse: 250}), report(a, b, cluster.Workload{Running: 1, CacheUse: 100}), report(b, a, cluster.Workload{}),
			},
			Links:            []cluster.Link{{Peer: "b", Fastest: &cluster.Path{Latency: time.Millisecond, BytesPerSecond: 9}}},
			Downloads:        []cluster.Download{{Done: 3, Total: 10, BytesPerSecond: 2}},
			DownloadFailures: []cluster.DownloadFailure{{Err: "gated"}, {}},
		}},
		{Member: b, Silence: time.Second, Status: cluster.NodeStatus{Runners: []cluster.RunnerReport{report(b, a, cluster.Workload{Running: 8})}}},
	}}
	wantLines(t, New("test"), view,
		`num_requests_running{model_name="m"} 3`, `num_requests_waiting{model_name="m"} 1`, `kv_cache_usage_perc{model_name="m"} 0.25`,
		`link_latency_seconds{peer="b"} 0.001`, `link_silence_seconds{peer="b"} 1`, "node_power_watts 1.5",
		`downloads{state="active"} 1`, `downloads{state="failed"} 1`, "download_remaining_bytes 7")
}

func TestEachFallbackOfAnyRankHereIsNamedOnce(t *testing.T) {
	report := func(instance cluster.InstanceID, operations ...string) cluster.RunnerReport {
		return cluster.RunnerReport{Assignment: cluster.Assignment{Instance: instance}, Fallbacks: operations}
	}
	view := core.View{Self: "a", State: cluster.State{Records: []cluster.Record{{ID: "i", Spec: &cluster.InstanceSpec{Card: cluster.Card{Model: "m"}}}}}, Nodes: []core.NodeView{
		{Member: cluster.Member{Node: "a"}, Status: cluster.NodeStatus{Runners: []cluster.RunnerReport{report("i", "GatherMM"), report("i", "GatherMM", "Matmul"), report("deleted", "Scan")}}},
		{Member: cluster.Member{Node: "b"}, Status: cluster.NodeStatus{Runners: []cluster.RunnerReport{report("i", "Scan")}}},
	}}
	text := wantLines(t, New("test"), view, `kernel_fallback{model_name="m",operation="GatherMM"} 1`, `kernel_fallback{model_name="m",operation="Matmul"} 1`)
	if strings.Contains(text, "Scan") {
		t.Error("it speaks for another node, or of an instance that is gone")
	}
}
