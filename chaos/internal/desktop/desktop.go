// Package desktop runs exo-app in a Linux session of its own: a private D-Bus, and if asked a screen with Xfce's
// panel and dunst.
package desktop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/godbus/dbus/v5"

	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

// busConfig names no services, so that the bus starts nothing behind the test's back.
const busConfig = `<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen><auth>EXTERNAL</auth>
<policy context="default"><allow send_destination="*" eavesdrop="true"/><allow eavesdrop="true"/><allow own="*"/></policy></busconfig>`

// A Desktop ends with its test.
type Desktop struct {
	// Home is the user's.
	Home string

	t       rig.T
	cluster *rig.Cluster
	env     []string
	bus     *dbus.Conn
	daemon  *proc.Process
	panel   *proc.Process

	mu      sync.Mutex
	notices []string
}

// New starts a session that has only a bus. Its xdg-open records what it is asked to open.
func New(t rig.T, c *rig.Cluster) *Desktop {
	t.Helper()
	d := &Desktop{Home: t.TempDir(), t: t, cluster: c}
	d.env = []string{
		"HOME=" + d.Home, "PATH=" + d.Home + "/bin:" + os.Getenv("PATH"), "XDG_RUNTIME_DIR=" + d.Home,
		"XDG_CONFIG_HOME=" + d.Home + "/.config", "XDG_DATA_HOME=" + d.Home + "/.local/share", "XDG_CACHE_HOME=" + d.Home + "/.cache",
		"DISPLAY=", "WAYLAND_DISPLAY=", "SESSION_MANAGER=", "LC_ALL=C.UTF-8", "NO_AT_BRIDGE=1", "GSETTINGS_BACKEND=memory",
	}
	d.write("bin/xdg-open", "#!/bin/sh\necho \"$*\" >> \"$HOME/opened\"\n")
	d.daemon = d.start(exec.Command("dbus-daemon", "--nofork", "--print-address", "--config-file", d.write("bus.conf", busConfig)))
	address := d.awaitOutput(d.daemon, `(unix:\S+)\n`)
	d.env = append(d.env, "DBUS_SESSION_BUS_ADDRESS="+address)
	d.bus = d.connect(address)
	d.recordNotices(d.connect(address))
	return d
}

func (d *Desktop) connect(address string) *dbus.Conn {
	conn, err := dbus.Connect(address)
	rig.Check(d.t, err)
	d.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (d *Desktop) write(name, content string) (path string) {
	path = filepath.Join(d.Home, name)
	rig.Check(d.t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Check(d.t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

func (d *Desktop) start(cmd *exec.Cmd) *proc.Process {
	d.t.Helper()
	return d.startWith(proc.Start, cmd)
}

func (d *Desktop) startWith(spawn func(*exec.Cmd) (*proc.Process, error), cmd *exec.Cmd) *proc.Process {
	d.t.Helper()
	cmd.Env = append(cmd.Environ(), d.env...)
	cmd.WaitDelay = time.Second // What it has started may keep its output open, as xclip does.
	p, err := spawn(cmd)
	rig.Check(d.t, err)
	d.t.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		if status := p.ExitCode(); d.t.Failed() {
			d.t.Logf("%s, status %d:\n%s", cmd.Path, status, p.Output())
		}
	})
	return p
}

// Run returns the output of a command, and whether it has succeeded.
func (d *Desktop) Run(name string, args ...string) (output string, ok bool) {
	cmd := exec.Command(name, args...)
	cmd.Env = append(cmd.Environ(), d.env...)
	text, err := cmd.Output()
	return strings.TrimSpace(string(text)), err == nil
}

func (d *Desktop) awaitOutput(p *proc.Process, pattern string) string {
	d.t.Helper()
	var match []string
	d.cluster.Await("a program to print "+pattern, func() bool {
		exited := p.Exited()
		if match = regexp.MustCompile(pattern).FindStringSubmatch(p.Output()); match == nil && exited {
			d.t.Fatalf("it has exited: %s", p.Output())
		}
		return match != nil
	})
	return match[1]
}

func (d *Desktop) hasName(name string) (owned bool) {
	rig.Check(d.t, d.bus.BusObject().Call("org.freedesktop.DBus.NameHasOwner", 0, name).Store(&owned))
	return owned
}

func (d *Desktop) awaitName(name string) {
	d.t.Helper()
	d.cluster.Await(name+" to be on the bus", func() bool { return d.hasName(name) })
}

// LogOut ends the bus.
func (d *Desktop) LogOut() { d.daemon.Signal(syscall.SIGTERM) }

func (d *Desktop) recordNotices(monitor *dbus.Conn) {
	rules := []string{"interface='org.freedesktop.Notifications',member='Notify'"}
	rig.Check(d.t, monitor.BusObject().Call("org.freedesktop.DBus.Monitoring.BecomeMonitor", 0, rules, uint32(0)).Err)
	messages := make(chan *dbus.Message, 256)
	monitor.Eavesdrop(messages)
	go func() {
		for m := range messages {
			if d.mu.Lock(); m.Type == dbus.TypeMethodCall {
				d.notices = append(d.notices, fmt.Sprintf("%s\n%s", m.Body[3], m.Body[4]))
			}
			d.mu.Unlock()
		}
	}()
}

// Notices returns the notifications so far that match a pattern. Each is its summary, and a line with its body.
func (d *Desktop) Notices(pattern string) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return matching(d.notices, pattern)
}

// AwaitNotice returns the first notification that matches.
func (d *Desktop) AwaitNotice(pattern string) string {
	d.t.Helper()
	d.cluster.Await("a notification of "+pattern, func() bool { return len(d.Notices(pattern)) > 0 })
	return d.Notices(pattern)[0]
}

// AwaitOpened returns the first matching command line that xdg-open has had.
func (d *Desktop) AwaitOpened(pattern string) string {
	d.t.Helper()
	var found []string
	d.cluster.Await("the app to open "+pattern, func() bool {
		opened, _ := os.ReadFile(filepath.Join(d.Home, "opened"))
		found = matching(strings.Split(string(opened), "\n"), pattern)
		return len(found) > 0
	})
	return found[0]
}

func matching(texts []string, pattern string) []string {
	expression := regexp.MustCompile(pattern)
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return !expression.MatchString(text) })
}
