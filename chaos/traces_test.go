//go:build clients && linux

package chaos

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

type span struct {
	Name, Category      string
	Rank                int
	StartUs, DurationUs int64
}

func decodeJSON(t *testing.T, data []byte, into any) {
	t.Helper()
	if err := json.Unmarshal(data, into); err != nil {
		t.Fatalf("%v in %.500s", err, data)
	}
}

func getJSON(t *testing.T, client api.Client, path string, into any) {
	t.Helper()
	data, err := client.Send(http.MethodGet, path, nil)
	rig.Check(t, err)
	decodeJSON(t, data, into)
}

func latestTrace(t *testing.T, n *rig.Node) []span {
	t.Helper()
	var list struct {
		Traces []struct{ TaskID, ModelID string }
	}
	getJSON(t, n.API, "/v1/traces", &list)
	if len(list.Traces) == 0 || list.Traces[0].ModelID != rig.Model {
		t.Fatalf("node %s lists the traces %+v", n.Name, list)
	}
	n.AwaitLog(`request_id=\S+ .*task=` + list.Traces[0].TaskID)
	var trace struct{ Traces []span }
	getJSON(t, n.API, "/v1/traces/"+list.Traces[0].TaskID, &trace)
	return trace.Traces
}

func decodeSpans(spans []span, rank int, name string) []span {
	return slices.DeleteFunc(slices.Clone(spans), func(s span) bool {
		return s.Rank != rank || s.Name != name || !strings.HasPrefix(s.Category, "decode/")
	})
}

func TestTracesMergeTheRanksAndOutliveARunner(t *testing.T) {
	c := rig.OnLoopback(t)
	tracer, other := c.Start("tracer", rig.Env("EXO_TRACING_ENABLED", "1")), c.Start("other")
	splitFrom(t, c, other, tracer)

	tokens := len(wantSense(t, tracer).Tokens)
	spans := latestTrace(t, tracer)
	first, second, heads := decodeSpans(spans, 0, "layers"), decodeSpans(spans, 1, "layers"), decodeSpans(spans, 0, "head")
	if len(heads) < tokens/2 || len(first) != len(heads) || len(second) != len(heads) {
		t.Fatalf("for %d tokens, the ranks have %d and %d steps, and the head %d", tokens, len(first), len(second), len(heads))
	}
	for i := range heads {
		if middle := second[i].StartUs + second[i].DurationUs/2; middle < first[i].StartUs || middle > heads[i].StartUs+heads[i].DurationUs {
			t.Errorf("rank 1's %+v is not between rank 0's %+v and %+v", second[i], first[i], heads[i])
		}
	}

	killed := false
	_, err := tracer.API.Stream(context.Background(), rig.Counting(100), func(so api.Answer) {
		if !killed && len(so.Tokens) > 0 {
			killed = true
			other.SignalRunner(syscall.SIGKILL)
		}
	})
	rig.Check(t, err)
	var story []string
	for _, s := range latestTrace(t, tracer) {
		if s.Name == "tokenize" || s.Name == "recover" {
			story = append(story, s.Name)
		}
	}
	if !slices.Equal(story, []string{"tokenize", "recover", "tokenize"}) {
		t.Errorf("the trace of a resumed request tells %v", story)
	}
	if log := tracer.Log() + other.Log(); strings.Contains(log, "France") || strings.Contains(log, "Paris") {
		t.Error("a prompt or an answer is in a log")
	}
}

// splitFrom splits the model over two nodes, with rank 0 on the first.
func splitFrom(t *testing.T, c *rig.Cluster, first, second *rig.Node) {
	t.Helper()
	var planned []byte
	c.Await("a placement on both nodes", func() bool {
		var err error
		planned, err = first.API.Send(http.MethodGet, "/instance/placement?min_nodes=2&sharding=Pipeline&model_id="+rig.Model, nil)
		return err == nil
	})
	var instance map[string]struct {
		ShardAssignments struct {
			NodeToRunner  map[string]string
			RunnerToShard map[string]map[string]struct{ DeviceRank int }
		}
	}
	decodeJSON(t, planned, &instance)
	text, shards := string(planned), instance["MlxRingInstance"].ShardAssignments
	if shards.RunnerToShard[shards.NodeToRunner[first.ID]]["PipelineShardMetadata"].DeviceRank != 0 {
		text = strings.NewReplacer(first.ID, second.ID, second.ID, first.ID).Replace(text)
	}
	_, err := first.API.Send(http.MethodPost, "/instance", []byte(`{"instance": `+text+`}`))
	rig.Check(t, err)
	second.AwaitReady()
	if _, placed := first.AwaitReady(); c.Holder(placed.Ranks[0]) != first {
		t.Fatalf("rank 0 is not on node %s", first.Name)
	}
}
