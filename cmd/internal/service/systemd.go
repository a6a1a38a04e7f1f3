package service

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const unitName = "exo.service"

func systemd(system bool) (Manager, error) {
	m := Manager{File: filepath.Join(root, "etc/systemd/system", unitName), describe: func(n Node) (string, error) { return unit(n, system) }}
	tool := []string{"systemctl"}
	m.Hints = []string{"It starts with the computer. To follow its log: journalctl -fu exo"}
	if system {
		m.polkitRule = filepath.Join(root, "etc/polkit-1/rules.d/50-exo.rules")
	} else {
		config, err := os.UserConfigDir()
		if err != nil {
			return m, err
		}
		m.File, tool = filepath.Join(config, "systemd/user", unitName), append(tool, "--user")
		m.Hints = []string{"To follow its log: journalctl --user -fu exo", "To have it run while you are logged out: loginctl enable-linger"}
	}
	do := func(args ...string) step { return step{command: slices.Concat(tool, args)} }
	m.start = []step{do("daemon-reload"), do("enable", unitName), do("restart", unitName)}
	m.stop, m.afterRemove = []step{do("disable", "--now", unitName)}, []step{do("daemon-reload")}
	return m, nil
}

var unitEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%")

func quoted(word string) string { return `"` + unitEscapes.Replace(word) + `"` }

func unit(node Node, system bool) (string, error) {
	if strings.ContainsAny(node.Command[0], `"'\`) {
		return "", fmt.Errorf("systemd cannot run a program whose path has a quote or a backslash: move exo from %s", node.Command[0])
	}
	// The colon keeps systemd from reading dollar signs as variables.
	words := []string{quoted(":" + node.Command[0])}
	for _, arg := range node.Command[1:] {
		words = append(words, quoted(arg))
	}
	var text strings.Builder
	text.WriteString("# Written by \"exo service install\", which replaces it.\n[Unit]\nDescription=exo node\n")
	target := "default.target"
	if system {
		target = "multi-user.target"
		text.WriteString("Wants=network-online.target\nAfter=network-online.target\n")
	}
	fmt.Fprintf(&text, "\n[Service]\nType=exec\nExecStart=%s\n", strings.Join(words, " "))
	if system {
		fmt.Fprintf(&text, "User=%s\n", strings.ReplaceAll(node.User, "%", "%%"))
	}
	for _, variable := range node.Environment {
		fmt.Fprintf(&text, "Environment=%s\n", quoted(variable))
	}
	fmt.Fprintf(&text, `Restart=on-failure
RestartSec=5
# Status 2 is a wrong setting, which no restart fixes. A crash ends with SIGABRT.
RestartPreventExitStatus=2
# The node hands its shards over and stops its runners itself, and outlives one that runs out of memory.
KillMode=mixed
OOMPolicy=continue

[Install]
WantedBy=%s
`, target)
	return text.String(), nil
}

// sleepRule lets a node keep the computer awake while it works. By default, only a user who is logged in may.
func sleepRule(user string) string {
	return fmt.Sprintf(`// Written by "exo service install", which replaces it.
polkit.addRule(function (action, subject) {
	if (action.id == "org.freedesktop.login1.inhibit-block-sleep" && subject.user == %q) {
		return polkit.Result.YES;
	}
});
`, user)
}
