package app

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"exo/cmd/exo-app/internal/menu"
	"exo/cmd/internal/client"
	"exo/cmd/internal/settings"
)

// A user types one answer, and presses a dialog's first button unless they cancel.
type user struct {
	Desktop
	typed   string
	cancels bool
	told    []string
}

func (u *user) Notify(n menu.Notice) { u.told = append(u.told, n.Title) }

func (u *user) Ask(context.Context, string, string) (string, error) { return u.typed, nil }

func (u *user) Tell(_ context.Context, _, text string) error {
	u.told = append(u.told, text)
	return nil
}

func (u *user) Choose(_ context.Context, _, _, first, _ string) (string, error) {
	if u.cancels {
		return "", context.Canceled
	}
	return first, nil
}

// newApp has a shell script for exo.
func newApp(t *testing.T, u *user, script string) *App {
	dir := t.TempDir()
	exo := filepath.Join(dir, "exo")
	if err := os.WriteFile(exo, []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	paths := settings.Paths{Cache: dir, PIDFile: filepath.Join(dir, "exo.pid"), AddressFile: filepath.Join(dir, "exo.url")}
	a := New(t.Context(), Config{Settings: settings.Settings{Paths: paths}, Exo: exo, Desktop: u, Show: func(menu.Menu) {}})
	t.Cleanup(func() { a.stopNode() })
	return a
}

func TestOnlyALongAbsenceIsAProblem(t *testing.T) {
	a := newApp(t, &user{}, "")
	a.state.Phase = menu.Connected
	if notices, _ := a.missed(errNoAPI); a.state.Phase != menu.Reconnecting || notices != nil {
		t.Errorf("at first, the phase is %d, with %q", a.state.Phase, notices)
	}
	a.graceEnds = time.Now().Add(-time.Second)
	for _, want := range []int{1, 0} {
		if notices, _ := a.missed(errNoAPI); a.state.Phase != menu.Stopped || len(notices) != want {
			t.Errorf("later, the phase is %d, with %q", a.state.Phase, notices)
		}
	}
}

func TestTheAppLeavesStartingToAService(t *testing.T) {
	for _, hasService := range []bool{false, true} {
		a, started := newApp(t, &user{}, "exec sleep 600"), false
		a.HasService, a.Show = hasService, func(menu.Menu) {
			started = started || a.state.OwnsNode
			a.Quit()
		}
		if a.Run(); started == hasService || a.child.running() {
			t.Errorf("service: %v, node started: %v, and still running: %v", hasService, started, a.child.running())
		}
	}
}

func TestClustersMergeOnlyWithConsent(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), `"code":"123-456-789","merge":true`) {
			w.WriteHeader(http.StatusConflict)
		}
		fmt.Fprint(w, `{"inviter": {"name": "studio"}}`)
	}))
	defer node.Close()
	for cancels, want := range map[bool][]string{false: {"Joined the cluster of studio"}, true: nil} {
		u := &user{typed: " 123-456-789\n", cancels: cancels}
		a := newApp(t, u, "")
		a.api = client.New(node.URL, "", true)
		if a.Do(menu.Action{Verb: menu.Join}); !slices.Equal(u.told, want) {
			t.Errorf("cancels: %v, told %q", cancels, u.told)
		}
	}
}

func TestAFailedUninstallStartsTheNodeAgain(t *testing.T) {
	u := &user{}
	a := newApp(t, u, `case "$*" in run) exec sleep 600;; *--yes*) echo "exo: $*" >&2; exit 1;; esac`)
	a.Do(menu.Action{Verb: menu.StartNode})
	first := a.child
	a.Do(menu.Action{Verb: menu.Uninstall})
	if !slices.Equal(u.told, []string{"exo: uninstall --yes --keep-models"}) || first.running() || !a.child.running() || a.ctx.Err() != nil {
		t.Errorf("told %q, and a node runs: %v", u.told, a.child.running())
	}
}
