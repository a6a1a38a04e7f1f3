package doctor

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"exo/http/overview"
)

func TestAReportHasTheLogsAndNoSecret(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	r := Report{Version: "exo 9", Secrets: []string{"", "my-own-sesame"}, Findings: []Finding{{Message: "my-own-sesame is wrong"}}}
	r.Settings.HubToken, r.Settings.HubEndpoint, r.Settings.LogFile = "token-sesame", "https://ann:sesame@mirror.test", filepath.Join(home, "exo.log")
	r.Cluster = &overview.Cluster{Incidents: []overview.Incident{{Summary: "It failed", Evidence: []string{"sesame"}}}}
	for name, text := range map[string]string{
		"exo.log":     "sesame" + strings.Repeat("old\n", maxLogBytes) + "token-sesame exo-key-sesameABCDEFGHIJKLMNOPQ hf_sesameABCDEFGHIJKLMNOPQ\n",
		"exo.log.1":   `Get "https://cdn.test/file?Signature=sesame": timeout in hf_hub_download`,
		"crash-1.log": "goroutine 1", "crash.log": "", "exo.log.2": "sesame", "cluster.key": "sesame",
	} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var written bytes.Buffer
	if err := r.Zip(&written); err != nil {
		t.Fatal(err)
	}
	archive, err := zip.NewReader(bytes.NewReader(written.Bytes()), int64(written.Len()))
	if err != nil {
		t.Fatal(err)
	}
	wanted := map[string]string{
		"version.txt": "exo 9", "doctor.json": "REDACTED is wrong", "cluster.json": "It failed", "crash-1.log": "goroutine 1",
		"settings.json": `"https://REDACTED@mirror.test"`, "exo.log": "old\nREDACTED exo-key-REDACTED hf_REDACTED\n",
		"exo.log.1": `"https://cdn.test/file?REDACTED": timeout in hf_hub_download`,
	}
	for name, want := range wanted {
		content, _ := fs.ReadFile(archive, name)
		if text := string(content); !strings.Contains(text, want) || strings.Contains(text, "sesame") || strings.Contains(text, home) || len(text) > maxLogBytes {
			t.Errorf("%s ends in %q", name, text[max(0, len(text)-2000):])
		}
	}
	if len(archive.File) != len(wanted) {
		t.Errorf("it has %d files", len(archive.File))
	}
}

func TestAReportKeepsARunnersTracebackButNothingThatItMayQuote(t *testing.T) {
	for logged, want := range map[string]string{
		`msg="runner:   File \"chat.py\", line 3, in render" rank=0`:   `msg="runner:   File \"chat.py\", line 3, in render" rank=0`,
		`msg="runner: KeyError: \"my \\\"secret\"" rank=0`:             `msg="runner: KeyError: REDACTED" rank=0`,
		`msg="it exited; its last output: my | secret" rank=0`:         `msg="it exited; its last output: REDACTED" rank=0`,
		`{"msg":"runner: panicked at 'my secret'","rank":0}`:           `{"msg":"runner: REDACTED","rank":0}`,
		`"detail": "rank 0 failed: ValueError: my\nsecret", "rank": 0`: `"detail": "rank 0 failed: ValueError: REDACTED", "rank": 0`,
	} {
		if got := (Report{}).redact(logged); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
