package runner

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
)

func framed(body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

// An entry is a line of a transcript. The Python tests check the runner against the same files.
type entry struct{ Order, Report json.RawMessage }

func transcript(tb testing.TB, pattern string) (entries []entry) {
	for _, path := range must(filepath.Glob("../../testdata/runner/" + pattern)) {
		for line := range bytes.Lines(must(os.ReadFile(path))) {
			entries = append(entries, decode[entry](tb, line))
		}
	}
	if len(entries) == 0 {
		tb.Fatalf("no transcript matches %s", pattern)
	}
	return entries
}

func decode[T any](tb testing.TB, data []byte) (value T) {
	if err := json.Unmarshal(data, &value); err != nil {
		tb.Fatal(err)
	}
	return value
}

func wantSameJSON(t *testing.T, got, want []byte) {
	t.Helper()
	// A step without text may have an empty field, or none.
	want = bytes.ReplaceAll(want, []byte(`, "text": ""`), nil)
	if !reflect.DeepEqual(decode[any](t, got), decode[any](t, want)) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEveryFieldOfTheTranscriptsSurvives(t *testing.T) {
	for _, e := range transcript(t, "*.jsonl") {
		if e.Order != nil {
			wantSameJSON(t, must(decode[command](t, e.Order).frame())[headerBytes:], e.Order)
		} else {
			read := must(readReport(bytes.NewReader(framed(string(e.Report)))))
			wantSameJSON(t, must(json.Marshal(read)), e.Report)
		}
	}
}

func TestStartCommand(t *testing.T) {
	got := startCommand(effect.StartRunner{
		Dir:  "/models/alphabet",
		Card: cluster.Card{ContextLength: 64},
		Assignment: cluster.Assignment{
			Generation: cluster.Generation{Session: cluster.SessionID{Master: "a1", Term: 2}, Index: 3},
			Shards:     []cluster.Shard{{EndLayer: 4}},
		},
	}, Config{Threads: 2, MaxBatch: 8})
	wantSameJSON(t, must(got.frame())[headerBytes:], transcript(t, "chat.jsonl")[0].Order)
}

func TestOpenIsSentOnlyWhenSet(t *testing.T) {
	for _, open := range []bool{false, true} {
		if frame := must(startCommand(effect.StartRunner{Open: open}, Config{}).frame()); bytes.Contains(frame, []byte(`"open"`)) != open {
			t.Errorf("got %s", frame[headerBytes:])
		}
	}
}

func TestFallbacksAreBounded(t *testing.T) {
	names := `"GatherMM"` + strings.Repeat(`, "`+strings.Repeat("x", 1000)+`"`, 100)
	read := must(readReport(bytes.NewReader(framed(`{"beat": {"fallbacks": [` + names + `]}}`))))
	if got := read.input(1).(input.RunnerBeat).Fallbacks; len(got) != maxFallbacks || got[0] != "GatherMM" || len(got[1]) != maxFallbackBytes {
		t.Errorf("got %q", got)
	}
}

func FuzzReadReport(f *testing.F) {
	for _, e := range transcript(f, "*.jsonl") {
		f.Add(framed(string(e.Report)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := readReport(bytes.NewReader(data)); err == nil && r.input(1) == nil {
			t.Errorf("%q was accepted but means nothing", data)
		}
	})
}

func TestFastSynchIsOffUnlessAskedFor(t *testing.T) {
	ring := effect.StartRunner{Assignment: cluster.Assignment{Shards: []cluster.Shard{{}, {}}}}
	jaccl := effect.StartRunner{Assignment: cluster.Assignment{Shards: []cluster.Shard{{Devices: []string{"", "a"}}, {Devices: []string{"b", ""}}}}}
	for _, c := range []struct {
		start  effect.StartRunner
		config Config
		want   bool
	}{{ring, Config{}, false}, {ring, Config{FastSynch: true}, true}, {jaccl, Config{}, false}, {jaccl, Config{FastSynch: true}, true}} {
		if got := startCommand(c.start, c.config).Start; got.FastSynch != c.want {
			t.Errorf("with %+v: got %+v", c.config, got)
		}
	}
}

func TestMarkupDoesNotGrowOnItsWayToARunner(t *testing.T) {
	markup := strings.Repeat("<&>", 1000)
	frame, err := command{Job: &inference.Job{Prompt: inference.Prompt{Texts: []string{markup}}}}.frame()
	if err != nil || !strings.Contains(string(frame), markup) {
		t.Errorf("got %d bytes, %v", len(frame), err)
	}
}
