package rig

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"

	"exo/chaos/internal/api"
	"exo/chaos/internal/lan"
	"exo/chaos/internal/proc"
)

// A Node is one computer's exo. It keeps its home from one start to the next.
type Node struct {
	Name string
	Home string
	// ID and API are set by each start.
	ID  string
	API api.Client

	t       T
	cluster *Cluster
	launch  launch
	host    *lan.Host // nil on loopback
	mesh    string
	process *proc.Process
	// adopted is the process id of a node that the app has started.
	adopted int
	// up says that the node has been started and not asked to end.
	up bool
}

// Add returns a node that is not yet started.
func (c *Cluster) Add(name string, options ...Option) *Node {
	c.t.Helper()
	n := &Node{Name: name, Home: c.t.TempDir(), t: c.t, cluster: c, launch: launch{binary: builtBinary(c.t)}}
	for _, option := range options {
		option(&n.launch)
	}
	transport := new(http.Transport)
	if c.LAN != nil {
		if n.host = n.launch.host; n.host == nil {
			var err error
			n.host, err = c.LAN.AddHost()
			Check(c.t, err)
		}
		transport.DialContext = n.host.Dial
	}
	n.API.Key = n.launch.apiKey
	n.API.HTTP = &http.Client{Transport: transport, Timeout: patience}
	c.t.Cleanup(transport.CloseIdleConnections)
	c.nodes = append(c.nodes, n)
	return n
}

// Start runs the node, and returns once its API answers. More arguments hold for this start alone.
func (n *Node) Start(more ...string) {
	n.t.Helper()
	n.spawn(more...)
	n.up = true
	n.Attach(n.AwaitLog(`is running .*\n`)[0])
}

var greeting = regexp.MustCompile(`is running.*mesh=(\S+) api=(https?)://\S+:(\d+)`)

// Attach connects to the node whose log is given.
func (n *Node) Attach(log string) {
	n.t.Helper()
	addresses := greeting.FindStringSubmatch(log)
	if addresses == nil {
		n.t.Fatalf("node %s does not say where it listens: %s", n.Name, log)
	}
	n.mesh, n.API.URL = addresses[1], addresses[2]+"://127.0.0.1:"+addresses[3]
	var err error
	n.ID, err = n.API.NodeID()
	Check(n.t, err)
}

// Run is for a node that is expected to exit by itself. It returns the exit status.
func (n *Node) Run() int {
	n.t.Helper()
	n.spawn()
	return n.awaitExit()
}

// Stop sends SIGTERM, and insists on a clean exit.
func (n *Node) Stop() {
	n.t.Helper()
	n.process.Signal(syscall.SIGTERM)
	if status := n.awaitExit(); status != 0 {
		n.t.Fatalf("after SIGTERM, node %s exited with status %d", n.Name, status)
	}
}

// Kill sends SIGKILL to the node, and nothing to its runners.
func (n *Node) Kill() {
	n.t.Helper()
	n.process.Signal(syscall.SIGKILL)
	n.awaitExit()
}

// Crash has Go's runtime end the node as it does after a fatal error, and returns the exit status.
func (n *Node) Crash() int {
	n.t.Helper()
	n.process.Signal(syscall.SIGQUIT)
	return n.awaitExit()
}

// Pid returns the process id of the latest start.
func (n *Node) Pid() int {
	if n.process == nil {
		return n.adopted
	}
	return n.process.Pid()
}

// Log returns what the node has printed since its latest start.
func (n *Node) Log() string {
	if n.process == nil {
		return n.readHome("exo_log/exo.log")
	}
	return n.process.Output()
}

// Await is its cluster's [Cluster.Await].
func (n *Node) Await(what string, done func() bool) {
	n.t.Helper()
	n.cluster.Await(what, done)
}

// AwaitLog waits for the log to match a regular expression, and returns the match and its groups.
func (n *Node) AwaitLog(pattern string) (match []string) {
	n.t.Helper()
	expression := regexp.MustCompile(pattern)
	n.cluster.Await(fmt.Sprintf("node %s to log %q", n.Name, pattern), func() bool {
		match = expression.FindStringSubmatch(n.Log())
		return match != nil
	})
	return match
}

func (n *Node) spawn(more ...string) {
	n.t.Helper()
	cmd := n.command()
	cmd.Args = append(cmd.Args, more...)
	var process *proc.Process
	Check(n.t, n.onHost(func() (err error) {
		process, err = proc.Start(cmd)
		return err
	}))
	n.process = process
	n.t.Cleanup(func() {
		process.Signal(syscall.SIGKILL)
		status := process.ExitCode()
		if n.t.Failed() {
			n.t.Logf("node %s (%.8s), pid %d, status %d:\n%s", n.Name, n.ID, process.Pid(), status, tail(process.Output()))
		}
	})
}

func (n *Node) awaitExit() int {
	n.t.Helper()
	n.up = false
	n.cluster.Await("node "+n.Name+" to exit", n.process.Exited)
	return n.process.ExitCode()
}

func tail(log string) string {
	const mostLines = 200
	lines := strings.SplitAfter(log, "\n")
	return strings.Join(lines[max(len(lines)-mostLines, 0):], "")
}

// ClientOf returns a client that calls another node of a LAN from this node's computer, with no key.
func (n *Node) ClientOf(other *Node) api.Client {
	return api.Client{URL: strings.Replace(other.API.URL, "127.0.0.1", other.IP(), 1), HTTP: n.API.HTTP}
}

// IP returns the node's address on its LAN.
func (n *Node) IP() string { return n.host.IP }

// FlipByte damages the next large TCP segment that the node's computer sends on its LAN.
func (n *Node) FlipByte() error { return n.host.FlipByte() }
