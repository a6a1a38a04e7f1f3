package transport

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/quic-go/quic-go"

	"exo/core/cluster"
	"exo/core/wire"
)

func holding(key string) func(*Config) {
	return func(c *Config) {
		c.Key = []byte(key)
		nonLocal(c)
	}
}

func TestNodesWithTheSameKeyLink(t *testing.T) {
	a := start(t, holding("ours"))
	b := start(t, holding("ours"), withPeer(a))
	awaitLink(a, b)
	b.send(a, wire.ControlStream, "welcome")
	a.awaitMessage("welcome")
}

func TestNodesWithoutTheSameKeyAreRefusedAndShownOnBothSides(t *testing.T) {
	none := func(*Config) {}
	for name, c := range map[string]struct {
		acceptor, dialer         func(*Config)
		acceptorSays, dialerSays string
	}{
		"another key":      {holding("our secret"), holding("their secret"), "another cluster key", "another cluster key"},
		"keyless dialer":   {holding("our secret"), none, "it has no cluster key", "it has a cluster key"},
		"keyless acceptor": {none, holding("their secret"), "it has a cluster key", "it has no cluster key"},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t, c.acceptor)
			b := start(t, c.dialer, withPeer(a))
			if p := a.awaitProblem(c.acceptorSays); p.Node != b.id() {
				t.Errorf("the problem is %+v", p)
			}
			b.awaitProblem(c.dialerSays)
			for _, n := range []*testNode{b, a} {
				n.Close()
				if n.wantNoConnection(); strings.Contains(n.logged.String(), "secret") {
					t.Errorf("the log has a key:\n%s", &n.logged)
				}
			}
		})
	}
}

func TestAProofHoldsOnlyOnItsOwnConnectionAndInItsOwnRole(t *testing.T) {
	a, b := start(t, holding("ours")), start(t, holding("ours"))
	dial := func() (*quic.Conn, proofs) {
		conn, err := b.quic.Dial(t.Context(), net.UDPAddrFromAddrPort(a.Addr()), b.tls, quicConfig)
		if err != nil {
			t.Fatal(err)
		}
		p, err := newProofs(b.config.Key, conn)
		if err != nil {
			t.Fatal(err)
		}
		return conn, p
	}
	_, earlier := dial()
	for name, proof := range map[string]func(proofs) []byte{
		"replayed":  func(proofs) []byte { return earlier.by(dialer) },
		"reflected": func(p proofs) []byte { return p.by(acceptor) },
		"missing":   func(proofs) []byte { return nil },
	} {
		conn, p := dial()
		stream, err := conn.OpenStream()
		if err != nil || writeHello(stream, b.self, proof(p)) != nil {
			t.Fatalf("%s: cannot greet: %v", name, err)
		}
		if reply, _ := io.ReadAll(stream); !bytes.HasSuffix(reply, make([]byte, proofBytes)) || len(reply) != len(a.self.encode())+proofBytes {
			t.Errorf("%s: the reply is %x", name, reply)
		}
		if verdict, err := b.exchangeVerdicts(handshake{conn: conn, as: dialer}, cluster.Admitted); verdict != cluster.Stranger || err != nil {
			t.Errorf("%s: the verdict is %d, %v", name, verdict, err)
		}
	}
	a.awaitProblem("another cluster key")
	a.Close()
	a.wantNoConnection()
}
