package settings

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheHubsVariablesRankAsInItsOwnLibrary(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("EXO_HOME", home)
	for name, token := range map[string]string{"token": "saved\n", "mounted": "mounted\r\n"} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(token), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// Each is set on top of those before it.
	for _, step := range []struct{ name, value, cache, token string }{
		{"HF_HOME", "$HOME", "hub", "saved"},
		{"HUGGINGFACE_HUB_CACHE", "~/older", "older", "saved"},
		{"HF_HUB_CACHE", "${HOME}/newer", "newer", "saved"},
		{"HF_TOKEN_PATH", "~/mounted", "newer", "mounted"},
		{"HUGGING_FACE_HUB_TOKEN", "older", "newer", "older"},
		{"HF_TOKEN", "newer", "newer", "newer"},
	} {
		t.Setenv(step.name, step.value)
		if s, err := FromEnvironment(); err != nil || s.HubCache != filepath.Join(home, step.cache) || s.HubToken != step.token {
			t.Errorf("with %s: the cache is %s and the token %q (%v)", step.name, s.HubCache, s.HubToken, err)
		}
	}
}
