package service

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	label     = "exo.node"
	rdmaLabel = "exo.rdma"
	appLabel  = "exo.app"
)

// launchd returns the manager of a daemon if system is set, and otherwise of an agent.
func launchd(label string, system bool) (Manager, error) {
	domain, dir := "system", filepath.Join(root, "Library/LaunchDaemons")
	hint := "It starts with the computer, and needs no permission for the local network."
	if !system {
		home, err := os.UserHomeDir()
		if err != nil {
			return Manager{}, err
		}
		domain, dir = "gui/"+strconv.Itoa(os.Getuid()), filepath.Join(home, "Library/LaunchAgents")
		hint = "It starts when you log in. If macOS asks whether exo may use the local network, allow it."
	}
	file := filepath.Join(dir, label+".plist")
	bootOut := step{command: []string{"launchctl", "bootout", domain + "/" + label}, optional: true}
	return Manager{
		File: file, Hints: []string{hint}, stop: []step{bootOut},
		describe: func(node Node) (string, error) { return plist(label, node), nil },
		start:    []step{bootOut, {command: []string{"launchctl", "enable", domain + "/" + label}}, {command: []string{"launchctl", "bootstrap", domain, file}, retry: true}},
	}, nil
}

// RDMA returns the manager of the daemon that keeps a Mac's ports ready for RDMA. Uninstall ends with the shell
// commands in undo.
func RDMA(undo string) Manager {
	m, _ := launchd(rdmaLabel, true) // Only an agent's can fail.
	m.afterRemove = []step{{command: []string{"/bin/sh", "-c", undo}, optional: true}}
	return m
}

// Repeating runs shell commands again and again, since macOS undoes them when a cable is plugged in. They run as
// root, so exo's own binary, which its user may replace, has no part in it.
func Repeating(commands string) Node {
	return Node{Command: []string{"/bin/sh", "-c", "while :; do " + commands + "sleep 5; done"}}
}

// UnderLaunchd reports whether this process is the one that launchd started for the service.
func UnderLaunchd() bool { return startedByLaunchd(os.Getenv("XPC_SERVICE_NAME"), os.Getppid()) }

// startedByLaunchd looks at the parent too, since the node's own children inherit the job's name.
func startedByLaunchd(job string, parent int) bool { return job == label && parent == 1 }

// plist sets ProcessType to Interactive, since launchd throttles the CPU and disk of other agents. Its
// ExitTimeOut leaves time to hand shards over.
func plist(label string, node Node) string {
	var arguments, variables, user strings.Builder
	if node.User != "" {
		fmt.Fprintf(&user, "\t<key>UserName</key><string>%s</string>\n", html.EscapeString(node.User))
	}
	keepAlive := "<dict><key>SuccessfulExit</key><false/></dict>"
	if label == appLabel {
		keepAlive = "<false/>" // It would show the same error for ever.
	}
	for _, word := range node.Command {
		fmt.Fprintf(&arguments, "\t\t<string>%s</string>\n", html.EscapeString(word))
	}
	for _, variable := range node.Environment {
		name, value, _ := strings.Cut(html.EscapeString(variable), "=")
		fmt.Fprintf(&variables, "\t\t<key>%s</key><string>%s</string>\n", name, value)
	}
	return fmt.Sprintf(`<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>EnvironmentVariables</key>
	<dict>
%s	</dict>
%s	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key>%s
	<key>ExitTimeOut</key><integer>90</integer>
	<key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
`, label, &arguments, &variables, &user, keepAlive)
}
