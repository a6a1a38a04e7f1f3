package desktop

import (
	"os/exec"
	"path/filepath"
	"syscall"
)

const watcher = "org.kde.StatusNotifierWatcher"

// panelConfig has one panel, in the top left corner, with nothing but a tray.
const panelConfig = `<channel name="xfce4-panel" version="1.0">
<property name="configver" type="int" value="2"/>
<property name="panels" type="array"><value type="int" value="1"/><property name="panel-1" type="empty">
	<property name="position" type="string" value="p=6;x=0;y=0"/>
	<property name="position-locked" type="bool" value="true"/>
	<property name="length" type="uint" value="100"/>
	<property name="size" type="uint" value="28"/>
	<property name="plugin-ids" type="array"><value type="int" value="1"/></property>
</property></property>
<property name="plugins" type="empty"><property name="plugin-1" type="string" value="systray"/></property>
</channel>`

// AddScreen starts an X server, a panel and a notification server.
func (d *Desktop) AddScreen() {
	d.t.Helper()
	x := d.start(exec.Command("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "860x720x24"))
	d.env = append(d.env, "DISPLAY=:"+d.awaitOutput(x, `(?m)^(\d+)\n`), "GDK_BACKEND=x11")
	d.write(".config/xfce4/xfconf/xfce-perchannel-xml/xfce4-panel.xml", panelConfig)
	xfconfd, _ := filepath.Glob("/usr/lib/*/xfce4/xfconf/xfconfd")
	if len(xfconfd) == 0 {
		d.t.Fatalf("the panel needs the package xfconf")
	}
	d.start(exec.Command(xfconfd[0]))
	d.awaitName("org.xfce.Xfconf")
	d.start(exec.Command("dunst"))
	d.awaitName("org.freedesktop.Notifications")
	d.RestartPanel()
}

// RestartPanel returns once a new panel hosts a tray.
func (d *Desktop) RestartPanel() {
	d.t.Helper()
	if d.panel != nil {
		d.panel.Signal(syscall.SIGTERM)
		d.panel.ExitCode()
		d.cluster.Await("the tray to go", func() bool { return !d.hasName(watcher) })
	}
	d.panel = d.start(exec.Command("xfce4-panel", "--disable-wm-check", "--sm-client-disable"))
	d.awaitName(watcher)
}

// AwaitIcon waits until the tray has an item.
func (d *Desktop) AwaitIcon() {
	d.t.Helper()
	d.cluster.Await("the tray to have an item", func() bool {
		var items []string
		err := d.bus.Object(watcher, "/StatusNotifierWatcher").StoreProperty(watcher+".RegisteredStatusNotifierItems", &items)
		return err == nil && len(items) == 1
	})
}

// AwaitClipboard waits until the clipboard has a text.
func (d *Desktop) AwaitClipboard(want string) {
	d.t.Helper()
	d.cluster.Await("the clipboard to have "+want, func() bool {
		got, _ := d.Run("xclip", "-out", "-selection", "clipboard")
		return got == want
	})
}

// Answer waits for the dialog with a title, types a text in it, and presses keys.
func (d *Desktop) Answer(title, text string, keys ...string) {
	d.t.Helper()
	var window string
	d.cluster.Await("the dialog "+title, func() (ok bool) {
		if window, ok = d.Run("xdotool", "search", "--onlyvisible", "--limit", "1", "--name", title); ok {
			_, ok = d.Run("xdotool", "windowfocus", "--sync", window)
		}
		return ok
	})
	pid, _ := d.Run("xdotool", "getwindowpid", window)
	d.Run("xdotool", "type", text)
	d.Run("xdotool", append([]string{"key"}, keys...)...)
	d.cluster.Await("the dialog to close", func() bool {
		now, _ := d.Run("xdotool", "getwindowpid", window) // The next dialog may get the same id.
		return now != pid
	})
}
