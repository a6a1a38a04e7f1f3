package service

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A LoginItem starts exo-app with the user's desktop. It is only a file, so a change takes effect at the next
// login.
type LoginItem struct {
	File     string
	describe func(Node) (string, error)
}

// FindLoginItem returns an operating system's login item: an XDG autostart entry, or a launchd agent.
func FindLoginItem(goos string) (LoginItem, error) {
	if goos == "darwin" {
		agent, err := launchd(appLabel, false)
		return LoginItem{agent.File, agent.describe}, err
	}
	config, err := os.UserConfigDir()
	return LoginItem{filepath.Join(config, "autostart", "exo.desktop"), desktopEntry}, err
}

// switchedOff matches what a desktop's own settings add to an entry.
var switchedOff = regexp.MustCompile(`(?m)^(Hidden *= *true|X-GNOME-Autostart-enabled *= *false)`)

// Enabled reports whether the app will start at login.
func (l LoginItem) Enabled() bool {
	text, err := os.ReadFile(l.File)
	return err == nil && !switchedOff.Match(text)
}

// Enable has a program start at login, with NAME=VALUE pairs.
func (l LoginItem) Enable(program string, environment []string) error {
	text, err := Manager{describe: l.describe}.Describe(Node{Command: []string{program}, Environment: environment})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(l.File), 0o755); err != nil {
		return err
	}
	return os.WriteFile(l.File, []byte(text), 0o644)
}

// Disable removes the item, if there is one.
func (l LoginItem) Disable() error { return unlessMissing(os.Remove(l.File)) }

// execEscapes has two layers: the quoting of Exec's arguments, and over that the escapes of any string value.
var execEscapes = strings.NewReplacer(`\`, `\\\\`, `"`, `\\"`, "`", "\\\\`", "$", `\\$`, "%", "%%")

func desktopEntry(app Node) (string, error) {
	if strings.Contains(app.Command[0], "=") {
		return "", fmt.Errorf("a desktop cannot start a program whose path has an equals sign: move exo-app from %s", app.Command[0])
	}
	// The desktop has a PATH of its own, which stays current.
	variables := slices.DeleteFunc(slices.Clone(app.Environment), func(v string) bool { return strings.HasPrefix(v, "PATH=") })
	words := []string{"env"}
	for _, word := range slices.Concat(variables, app.Command) {
		words = append(words, `"`+execEscapes.Replace(word)+`"`)
	}
	return "[Desktop Entry]\nType=Application\nName=exo\nIcon=exo-app\nExec=" + strings.Join(words, " ") + "\n", nil
}
