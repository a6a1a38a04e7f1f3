//go:build clients

package chaos

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/desktop"
	"exo/chaos/internal/hub"
	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

// newDesktop returns a session with a screen, on a computer where the app may start a node and uninstall.
func newDesktop(t *testing.T, c *rig.Cluster) *desktop.Desktop {
	if _, err := os.Stat("/etc/systemd/system/exo.service"); err == nil {
		t.Skip("this computer has exo's system service")
	}
	d := desktop.New(t, c)
	d.AddScreen()
	return d
}

func family(pid int) []int {
	all := []int{pid}
	for _, child := range proc.Children(pid) {
		all = append(all, family(child)...)
	}
	return all
}

func TestAppStartsANodeShowsARecoveryAndLeavesNoProcess(t *testing.T) {
	c := rig.OnLoopback(t)
	d, a := newDesktop(t, c), c.Add("a")
	app := d.StartApp(a)
	a.Adopt()
	d.AwaitIcon()
	app.See(`^Idle · 1 node$`)
	app.See(`\(this computer\) · .*iB of .*GiB used$`)
	idle := app.Icon()

	if second := d.StartApp(a); second.AwaitExit() != 1 || !strings.Contains(second.Output(), "running already") {
		t.Fatalf("a second copy says %q", second.Output())
	}

	a.AwaitLog("this node is master") // A node that is there before then is no news.
	b := c.Start("b", rig.PeerOf(a))
	app.See(`^Idle · 2 nodes$`)
	d.AwaitNotice(` joined\n`)

	a.AwaitCopyOn(b)
	a.Place(2)
	a.AwaitReady()
	app.See(`^SmolLM2-135M-Instruct.* · (about [\d.]+ tok/s|ready)$`)

	// With the spares stopped too, the recovery lasts until the app has shown it.
	held := slices.Concat(a.Runners(), b.Runners())
	signalAll := func(signal syscall.Signal) {
		for _, pid := range held {
			_ = syscall.Kill(pid, signal) // One of them is killed.
		}
	}
	signalAll(syscall.SIGSTOP)
	b.SignalRunner(syscall.SIGKILL)
	app.See(`^Recovering · 2 nodes$`)
	recovering := app.Icon()
	signalAll(syscall.SIGCONT)
	app.See(`^SmolLM2-135M-Instruct.* lost its runner on `)
	app.See(`^recovered in `)
	app.See(`^Idle · 2 nodes$`)
	if recovering == idle || app.Icon() != idle {
		t.Error("the icon has not followed the recovery")
	}
	wantSense(t, a)
	d.AwaitNotice("lost its runner")

	// A notification that closes must not keep the app from finding the next panel.
	d.Run("dunstctl", "close-all")
	d.RestartPanel()
	d.AwaitIcon()

	app.Click("^Stop lending this computer$")
	app.See(`\(this computer\).* not lent$`)
	app.Click("^Lend this computer again$")
	app.See(`\(this computer\).* used$`)
	if notices := d.Notices("lost its runner| joined\n"); len(notices) != 2 {
		t.Errorf("two incidents have raised %q", notices)
	}

	started := family(app.Pid())
	app.Click("^Quit and stop the node$")
	if status := app.AwaitExit(); status != 0 || proc.Alive(a.Pid()) || len(started) < 3 {
		t.Fatalf("of %v, the app has exited with status %d, and its node is %d", started, status, a.Pid())
	}
	c.Await("the runners to end", func() bool { return !slices.ContainsFunc(started, proc.Alive) })
}

func TestAppAttachesToAKeyedNodeAndLeavesItRunning(t *testing.T) {
	c, key := rig.OnLoopback(t), rig.NewKey(t)
	d, a := newDesktop(t, c), c.Serve("a", rig.Keyed(key))
	app := d.StartApp(a)

	app.Click("^Copy the API address$")
	d.AwaitClipboard(a.API.URL + "/v1")
	app.Click("^Open the log$")
	d.AwaitOpened(`^file://.*/exo\.log$`)

	app.Click("^Open a chat$")
	link := d.AwaitOpened(`\.html$`)
	file := strings.TrimPrefix(link, "file://")
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 || strings.Contains(link, key.API) {
		t.Fatalf("others can read the key by %s (%v)", link, err)
	}
	page := browser.Open(t, "about:blank").Tab(link)
	page.See("#sign-out", "")
	page.See("#page-chat", "SmolLM2")
	page.Leave()

	app.Click("^Invite a computer$")
	code := regexp.MustCompile(`\d{3}-\d{3}-\d{3}`).FindString(d.AwaitNotice("^The invitation is"))
	app.Click("^Copy the invitation " + code + "$")
	d.AwaitClipboard(code)

	app.Click("^Unload$")
	app.See("^Load a model$")
	if instances := a.State().Instances; len(instances) > 0 {
		t.Errorf("%v are still loaded", instances)
	}

	app.Click("^Quit$")
	if status := app.AwaitExit(); status != 0 || !proc.Alive(a.Pid()) {
		t.Fatalf("the app has exited with status %d, or stopped the node", status)
	}
	wantGone(t, file)
	a.Stop()
}

func wantGone(t *testing.T, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s is still there (%v)", path, err)
		}
	}
}

func TestAppOutlivesItsNodeButNotItsDesktop(t *testing.T) {
	c := rig.OnLoopback(t)
	d, a := newDesktop(t, c), c.Add("a")
	app := d.StartApp(a)
	a.Adopt()
	first, before := a.Pid(), a.API.URL
	app.See("^Idle")

	_, err := a.API.Send(http.MethodPost, "/v1/restart", nil)
	rig.Check(t, err)
	c.Await("the node to restart on another port", func() bool { return !strings.Contains(a.Log(), before) })
	a.Adopt()
	c.Await("the app to find it", func() bool {
		app.Click("^Copy the API address$")
		copied, _ := d.Run("xclip", "-out", "-selection", "clipboard")
		return copied == a.API.URL+"/v1"
	})
	app.Click("^Settings$")
	d.AwaitOpened("^" + a.API.URL + "/#/settings$")
	if a.Pid() != first {
		t.Fatalf("the app has replaced node %d with %d", first, a.Pid())
	}

	rig.Check(t, syscall.Kill(a.Pid(), syscall.SIGKILL))
	d.AwaitNotice("^The node is not running\n.*signal: killed")
	config := filepath.Join(a.Home, "config.toml")
	good, err := os.ReadFile(config)
	rig.Check(t, errors.Join(err, os.WriteFile(config, append(good, `threads = "<b>&"`...), 0o600)))
	app.Click("^Start the node$")
	d.AwaitNotice("threads must be .*&lt;b&gt;&amp;")
	app.See("<b>&")
	rig.Check(t, os.WriteFile(config, good, 0o600))
	app.Click("^Start the node$")
	a.Adopt()
	app.See("^Idle")

	if d.LogOut(); app.AwaitExit() != 0 || proc.Alive(a.Pid()) {
		t.Fatalf("after a logout, the app says %q, and its node is %d", app.Output(), a.Pid())
	}
}

func TestAppDownloadsAndUninstalls(t *testing.T) {
	c, engine := rig.OnLoopback(t), t.TempDir()
	mirror, err := hub.Serve(rig.Model, rig.ModelDir(t, rig.Model))
	rig.Check(t, err)
	t.Cleanup(mirror.Close)
	built := filepath.Join(engine, "venv-0123456789abcdef")
	rig.Check(t, errors.Join(os.Mkdir(built, 0o700), os.WriteFile(built+".lock", nil, 0o600)))
	d, a := newDesktop(t, c), c.Add("a", rig.Downloading(), rig.Env("HF_ENDPOINT", mirror.URL), rig.Env("EXO_ENGINE_DIR", engine), rig.Env("PIP_NO_INDEX", "1"))
	app := d.StartApp(a)
	a.Adopt()
	app.Click("^Start at login$")
	app.See("^Start at login ✓$")
	login := filepath.Join(d.Home, ".config/autostart/exo.desktop")
	if problems, ok := d.Run("desktop-file-validate", login, "../cmd/exo-app/exo.desktop"); !ok {
		t.Errorf("a desktop entry is wrong: %s", problems)
	}

	pull, err := a.Spawn(a.Command("pull", rig.Model))
	rig.Check(t, err)
	app.See(`^SmolLM2-135M-Instruct.* on .* · \d+% at `)
	app.See("^Working")
	mirror.Release()
	d.AwaitNotice("^SmolLM2-135M-Instruct.* is downloaded")
	pull.ExitCode()

	app.Click("^Join a cluster")
	d.Answer("Join a cluster", "12", "Return")
	d.AwaitNotice("a code has nine digits")

	app.Click("^Uninstall")
	d.Answer("Uninstall exo", "", "shift+Tab", "Return") // From Cancel to the button that deletes the models.
	d.Answer("Uninstall exo", "", "Return")
	if app.AwaitExit() != 0 || proc.Alive(a.Pid()) {
		t.Fatalf("the app says %q, and its node is %d", app.Output(), a.Pid())
	}
	wantGone(t, login, engine)
	if left, err := os.ReadDir(filepath.Join(a.Home, "models")); err != nil || len(left) > 0 {
		t.Errorf("the models' folder has %v (%v)", left, err)
	}
}
