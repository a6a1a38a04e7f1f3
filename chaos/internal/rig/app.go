package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"exo/chaos/internal/proc"
)

// AppCommand returns exo-app for the node's home, with a config.toml that keeps its node on loopback. The app is
// built if there is none beside the node's exo.
func (n *Node) AppCommand() *exec.Cmd {
	n.t.Helper()
	config := fmt.Sprintf("bind = '127.0.0.1'\nno-discovery = true\napi-port = 0\nmesh-port = 0\nnamespace = %q\nrunner-ports = %q\n",
		n.cluster.namespace, n.cluster.runnerPorts)
	Check(n.t, os.WriteFile(filepath.Join(n.Home, "config.toml"), []byte(config), 0o600))
	path := filepath.Join(filepath.Dir(n.launch.binary), "exo-app")
	if _, err := os.Stat(path); err != nil {
		run(n.t, "go", "build", "-C", sourceRoot(n.t), "-o", path, "./cmd/exo-app")
	}
	cmd, node := exec.Command(path), n.command()
	cmd.Dir, cmd.Env = node.Dir, node.Env
	return cmd
}

// Adopt waits for the node that the app has started, and connects to it. The app has to stop it.
func (n *Node) Adopt() {
	n.t.Helper()
	n.Await("the app to start a node", func() bool {
		url := strings.TrimSpace(n.readHome("exo.url"))
		n.adopted, _ = strconv.Atoi(strings.TrimSpace(n.readHome("exo.pid")))
		return url != "" && n.adopted > 0 && proc.Alive(n.adopted) && strings.Contains(n.Log(), "api="+url)
	})
	n.Attach(n.Log())
	pid := n.adopted
	dismiss, err := proc.Guard(pid)
	Check(n.t, err)
	n.t.Cleanup(func() {
		if args := proc.Args(pid); len(args) > 0 && args[0] == n.launch.binary {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		if dismiss(); n.t.Failed() {
			n.t.Logf("node %s, pid %d:\n%s", n.Name, pid, tail(n.Log()))
		}
	})
}

// PeerOf tells a node where an adopted one is.
func PeerOf(other *Node) Option { return Args("--peer", other.mesh) }

// readHome returns "" for a file that has yet to be written.
func (n *Node) readHome(name string) string {
	text, _ := os.ReadFile(filepath.Join(n.Home, name))
	return string(text)
}
