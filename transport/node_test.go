package transport

import (
	"bytes"
	"context"
	"log/slog"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/input"
	"exo/core/wire"
)

var loopback = netip.MustParseAddr("127.0.0.1")

// A testNode is a mesh and what it has emitted. It fails the test if inputs come out of order.
type testNode struct {
	*Mesh
	t    *testing.T
	gate *fakeGate

	mu          sync.Mutex
	peers       map[cluster.NodeID]string
	connections int
	received    []string
	inputs      []input.Input
	logged      bytes.Buffer
}

func newIdentity(t testing.TB) Identity {
	t.Helper()
	identity, err := LoadIdentity(filepath.Join(t.TempDir(), "node.key"))
	if err != nil {
		t.Fatal(err)
	}
	return identity
}

func start(t *testing.T, tweaks ...func(*Config)) *testNode {
	t.Helper()
	return startWithProtocol(t, 1, tweaks...)
}

func startWithProtocol(t *testing.T, protocol uint16, tweaks ...func(*Config)) *testNode {
	t.Helper()
	n := &testNode{t: t, gate: &fakeGate{}, peers: map[cluster.NodeID]string{}}
	config := Config{
		Identity: newIdentity(t), Bind: loopback, Namespace: "v1", Release: "1.0",
		Name: "studio", Gate: n.gate, Local: netip.Addr.IsLoopback,
		Log: slog.New(slog.NewTextHandler(n, nil)), Emit: n.record, Receive: n.receive,
	}
	for _, tweak := range tweaks {
		tweak(&config)
	}
	var err error
	if n.Mesh, err = listen(config, protocol); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	return n
}

// A fakeGate admits whoever shows a credential or has paired. The core's own is tested in the
// simulator, and with this package in chaos.
type fakeGate struct {
	mu       sync.Mutex
	verdicts map[cluster.NodeID]cluster.Verdict
	code     Code
	asked    []input.AccessOp
	// wouldMerge is an inviter of another cluster than this node's.
	wouldMerge cluster.NodeID
}

func (g *fakeGate) Verdict(node cluster.NodeID, credentials cluster.Credentials) cluster.Verdict {
	g.mu.Lock()
	defer g.mu.Unlock()
	if verdict, ok := g.verdicts[node]; ok || credentials == (cluster.Credentials{}) {
		return verdict
	}
	return cluster.Admitted
}

func (g *fakeGate) set(node cluster.NodeID, verdict cluster.Verdict) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.verdicts == nil {
		g.verdicts = map[cluster.NodeID]cluster.Verdict{}
	}
	g.verdicts[node] = verdict
}

func (g *fakeGate) Ask(_ context.Context, op input.AccessOp) (cluster.Answer, error) {
	switch op := op.(type) {
	case input.Redeem:
		g.set(op.Node, cluster.Admitted)
	case input.Joined:
		g.set(op.Inviter, cluster.Admitted)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.asked = append(g.asked, op)
	if _, guess := op.(input.Guess); guess && g.code == "" {
		return cluster.Answer{}, &cluster.StatusError{Code: cluster.NotFound, Reason: "words for the inviter's log"}
	}
	if join, ok := op.(input.MayJoin); ok && join.Inviter == g.wouldMerge {
		return cluster.Answer{}, &cluster.StatusError{Code: cluster.Conflict, Reason: "this node is in a cluster"}
	}
	return cluster.Answer{Code: string(g.code)}, nil
}

// nonLocal makes a node treat all peers as other computers.
func nonLocal(c *Config) { c.Local = func(netip.Addr) bool { return false } }

func withPeer(n *testNode) func(*Config) {
	return func(c *Config) { c.Peers = append(c.Peers, n.Addr().String()) }
}

func sharingIdentity(n *testNode) func(*Config) {
	return func(c *Config) { c.Identity = n.config.Identity }
}

func (n *testNode) id() cluster.NodeID { return n.config.Identity.ID }

func (n *testNode) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.logged.Write(line)
}

func (n *testNode) record(in input.Input) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.inputs = append(n.inputs, in)
	switch in := in.(type) {
	case input.Connected:
		n.peers[in.Peer] = in.Addr
		n.connections++
	case input.Disconnected:
		if n.peers[in.Peer] == "" {
			n.t.Error("a peer was disconnected twice")
		}
		delete(n.peers, in.Peer)
	}
}

func (n *testNode) receive(from cluster.NodeID, data []byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.peers[from] == "" {
		n.t.Error("a message came from a peer that is not connected")
	}
	n.received = append(n.received, string(data))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// await waits for a condition on what the node has recorded.
func (n *testNode) await(what string, holds func() bool) {
	n.t.Helper()
	eventually(n.t, what, func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return holds()
	})
}

func awaitLink(a, b *testNode) {
	a.t.Helper()
	a.await("a link", func() bool { return a.peers[b.id()] != "" })
	b.await("a link back", func() bool { return b.peers[a.id()] != "" })
}

func (n *testNode) awaitMessage(text string) {
	n.t.Helper()
	n.await("a message", func() bool { return slices.Contains(n.received, text) })
}

func (n *testNode) awaitProblem(reason string) (found Problem) {
	n.t.Helper()
	eventually(n.t, "the problem "+reason, func() bool {
		return slices.ContainsFunc(n.Problems(), func(p Problem) bool {
			found = p
			return strings.Contains(p.Reason, reason)
		})
	})
	return found
}

func (n *testNode) wantNoConnection() {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.connections != 0 {
		n.t.Errorf("connected %d times, want never", n.connections)
	}
}

func (n *testNode) send(to *testNode, priority wire.PriorityStream, text string) {
	n.Send(to.id(), priority, []byte(text))
}

// crash ends a node without notifying its peers.
func (n *testNode) crash() {
	_ = n.socket.Close()
	n.Close()
}
