package service

import (
	"os"
	"strings"
	"testing"
)

func TestLoginItemsComeAndGo(t *testing.T) {
	for goos, want := range map[string]string{
		"linux":  `Exec=env "EXO_HOME=/a \\"b\\" \\\\ 100%% \\$HOME" "/opt/my apps/exo-app"` + "\n",
		"darwin": "<key>RunAtLoad</key><true/>\n\t<key>KeepAlive</key><false/>",
	} {
		calls := fakeTools(t, "nothing")
		item, err := FindLoginItem(goos)
		must(t, err)
		must(t, item.Disable())
		must(t, item.Enable("/opt/my apps/exo-app", []string{`EXO_HOME=/a "b" \ 100% $HOME`, "PATH=/bin"}))
		if text, _ := os.ReadFile(item.File); !item.Enabled() || !strings.Contains(string(text), want) || !strings.HasPrefix(item.File, os.Getenv("HOME")) {
			t.Errorf("%s has:\n%s", item.File, text)
		}
		must(t, item.Disable())
		if item.Enabled() || calls() != "" {
			t.Errorf("on %s, it is still enabled, or has called %q", goos, calls())
		}
		if item.Enable("/opt/exo\nExec=evil", nil) == nil {
			t.Errorf("on %s, a path may have two lines", goos)
		}
	}
}

func TestADesktopMaySwitchTheLoginItemOff(t *testing.T) {
	fakeTools(t, "nothing")
	item, err := FindLoginItem("linux")
	must(t, err)
	must(t, item.Enable("/bin/exo-app", nil))
	must(t, os.WriteFile(item.File, []byte("[Desktop Entry]\nHidden=true\n"), 0o644))
	if item.Enabled() {
		t.Error("a hidden entry counts as enabled")
	}
}
