//go:build clients

package chaos

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

func TestDashboardSavesSettingsAndRestartsItsNode(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	rig.Check(t, listener.Close())
	key := rig.NewKey(t)
	n := rig.OnLoopback(t).Start("a", rig.Keyed(key), rig.Args("--api-port", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)))
	file := filepath.Join(n.Home, "config.toml")
	page := browser.Open(t, n.API.URL+"/?page=settings#key="+n.MustExo("key", "show", "--api")) // As the app opens it.
	page.See("[name=offline] ~ small", "started with EXO_OFFLINE")

	rig.Check(t, os.WriteFile(file, []byte("# Mine.\nimage-models = true\n"), 0o644)) // While the page is open.
	page.Type("[name=reserve-memory]", "lots\r")
	page.See("#toasts", "must be a size with its unit")
	page.Complaints()
	page.Type("[name=reserve-memory]", "500 TB")
	page.Type("[name=hub-token]", "hf_sesame")
	page.Click("[data-action=save-settings]", "Save")
	page.See("#forget-token", "Forget")
	page.Await(`document.querySelector("[name=image-models]").checked && !document.querySelector("[name=hub-token]").value`)
	if text, _ := os.ReadFile(file); !strings.HasPrefix(string(text), "# Mine.\nimage-models = true\nhub-token = 'hf_sesame'\n") {
		t.Errorf("the file is:\n%s", text)
	}

	saved, _ := os.ReadFile(file)
	rig.Check(t, os.WriteFile(file, append([]byte("tls-cert = 'alone.pem'\n"), saved...), 0o600))
	page.Click("[data-action=restart]", "Restart now")
	page.See("#toasts", "go together")
	rig.Check(t, os.WriteFile(file, saved, 0o600))
	page.Click("[data-action=restart]", "Restart now")
	page.See("#toasts", "has restarted")
	page.Complaints() // Of calls while it was away.
	if _, stderr, err := n.Exo("load", rig.Model); err == nil || !strings.Contains(stderr, "memory") {
		t.Errorf("with all memory reserved: %v, %s", err, stderr)
	}
	if strings.Count(n.Log(), "this cluster has a key") != 2 || strings.Contains(n.Log(), "sesame") {
		t.Errorf("the log is:\n%s", n.Log())
	}
	page.Click("#forget-token", "Forget")
	page.See("#settings-restart", "restarts")
	if text, _ := os.ReadFile(file); strings.Contains(string(text), "token") {
		t.Errorf("the file is:\n%s", text)
	}
}
