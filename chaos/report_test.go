//go:build clients

package chaos

import (
	"archive/zip"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"exo/chaos/internal/rig"
)

func TestABugReportFromTheCommandLineHasNoPromptOrKey(t *testing.T) {
	const prompt, token = "Zebrafinch", "a-token-for-the-hub"
	key := rig.NewKey(t)
	n := rig.OnLoopback(t).Serve("patient", rig.Keyed(key), rig.Env("HF_TOKEN", token), rig.Args("-v"))
	secrets := []string{prompt, token, n.MustExo("key", "show"), n.MustExo("key", "show", "--api"), n.MustExo("api-key", "create", "editor")}
	n.MustExo("alias", "helper", rig.Model, "--system", "You are a "+prompt)
	n.MustExo("chat", "helper", "Repeat: "+prompt, "--max-tokens", "8")
	for _, refused := range []string{`"guided_regex": "(` + prompt + `"`, `"temperature": "` + prompt + `"`, `"guided_grammar": "` + prompt + ` ::="`} {
		body := `{"model": "helper", "messages": [{"role": "user", "content": "` + prompt + `"}], ` + refused + `}`
		if _, err := n.API.Send("POST", "/v1/chat/completions", []byte(body)); err == nil {
			t.Errorf("%s was accepted", refused)
		}
	}

	said := n.MustExo("doctor", "--report")
	written, _ := filepath.Glob(filepath.Join(n.Home, "exo-report-*.zip"))
	if len(written) != 1 {
		t.Fatalf("it wrote %v, and said %s", written, said)
	}
	archive, err := zip.OpenReader(written[0])
	rig.Check(t, err)
	defer archive.Close()
	var all strings.Builder
	for _, file := range archive.File {
		text, err := fs.ReadFile(archive, file.Name)
		rig.Check(t, err)
		all.Write(text)
	}
	for _, secret := range secrets {
		if before, _, found := strings.Cut(all.String(), secret); found {
			t.Errorf("%s follows %q", secret, before[max(0, len(before)-300):])
		}
	}
	for _, evidence := range []string{"status=400", n.ID, rig.Model, `"check": "python"`} {
		if !strings.Contains(all.String(), evidence) {
			t.Errorf("it lacks %s", evidence)
		}
	}
}
