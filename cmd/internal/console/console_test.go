package console

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"exo/cmd/internal/screen"
)

func TestEachStartRotatesTheLogAndFewAreKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "exo_log", "exo.log")
	for run := range keptLogs + 3 {
		c, err := Open(path, -1, false)
		if err != nil {
			t.Fatal(err)
		}
		c.record([]byte(strconv.Itoa(run)))
	}
	files, _ := filepath.Glob(path + "*")
	var runs []string
	for _, file := range files {
		text, _ := os.ReadFile(file)
		runs = append(runs, string(text))
	}
	if got := strings.Join(runs, " "); got != "7 6 5 4 3 2" {
		t.Fatalf("kept the logs of runs %s", got)
	}
}

func TestLogLinesGoAboveTheStatus(t *testing.T) {
	var shown strings.Builder
	c := &Console{stderr: &shown, status: "50%"}
	c.show([]byte("line\n"))
	if want := screen.ClearLine + "line\n50%"; shown.String() != want {
		t.Fatalf("wrote %q", shown.String())
	}
}

func TestStuckOutputBlocksNobody(t *testing.T) {
	c := &Console{writes: make(chan func(), 2)}
	for range 5 {
		c.Printf("line\n")
	}
	if dropped := c.dropped.Load(); dropped != 3 {
		t.Fatalf("dropped %d lines", dropped)
	}
}

func TestAFullLogIsRotated(t *testing.T) {
	path := filepath.Join(t.TempDir(), "exo.log")
	c, err := Open(path, -1, false)
	if err != nil {
		t.Fatal(err)
	}
	c.record([]byte("old"))
	c.logBytes = maxLogBytes
	c.record([]byte("new"))
	current, _ := os.ReadFile(path)
	if older, _ := os.ReadFile(path + ".1"); string(older) != "old" || string(current) != "new" {
		t.Fatalf("the files hold %q and %q", older, current)
	}
}

func TestTheFileHasEveryRequestAsJSONEvenWhenQuiet(t *testing.T) {
	path := filepath.Join(t.TempDir(), "exo.log")
	c, err := Open(path, -1, true)
	if err != nil {
		t.Fatal(err)
	}
	c.Log.Debug("detail")
	c.Requests.Debug("request")
	c.Printf("\nready:\n  %s\n", "ask")
	c.Flush()
	text, _ := os.ReadFile(path)
	var messages []string
	for line := range bytes.Lines(text) {
		var record struct{ Msg string }
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatal(err)
		}
		messages = append(messages, record.Msg)
	}
	if got := strings.Join(messages, "|"); got != "request|ready:\n  ask" {
		t.Fatalf("logged %q", got)
	}
}
