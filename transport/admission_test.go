package transport

import (
	"io"
	"net/netip"
	"sync/atomic"
	"testing"

	"exo/core/cluster"
	"exo/core/effect"
)

func TestBothEndsHaveToAdmitEachOther(t *testing.T) {
	var written atomic.Int64
	closed := start(t, nonLocal, endless(&written))
	eager := start(t, withPeer(closed))
	eager.awaitProblem("does not count this node as a member")
	eventually(t, "the dialer to be nearby", func() bool { return len(closed.Nearby()) == 1 })

	err := eager.RequestFiles(t.Context(), closed.id(), closed.Addr().String(), nil, func(io.Reader) error { return nil })
	if _, dialled := closed.connect(eager.Addr()); err == nil || dialled == nil || written.Load() > 0 {
		t.Errorf("asking for files gives %v and %d bytes, and dialling back %v", err, written.Load(), dialled)
	}
	if closed.Close(); len(closed.Problems()) > 0 {
		t.Errorf("a stranger is a problem: %v", closed.Problems())
	}
	closed.wantNoConnection()
	eager.wantNoConnection()
}

func TestOpenNodesLinkOnlyFromTheirNetworks(t *testing.T) {
	open := func(trusts bool) func(*Config) {
		return func(c *Config) { c.Open = func(netip.Addr) bool { return trusts } }
	}
	a := start(t, nonLocal, open(true))
	awaitLink(a, start(t, nonLocal, open(true), withPeer(a)))

	far := start(t, nonLocal, open(false), withPeer(a))
	far.awaitProblem("outside the trusted networks")
	far.wantNoConnection()

	closed := start(t, nonLocal, withPeer(a))
	eventually(t, "a rejection", func() bool { return len(closed.Nearby()) == 1 && len(a.Nearby()) == 1 })
	closed.wantNoConnection()
}

func TestARemovedNodeLosesItsLinkAndItsCopyAndIsToldWhy(t *testing.T) {
	var written atomic.Int64
	a := start(t, endless(&written))
	laptop := start(t, withPeer(a))
	awaitLink(a, laptop)

	err := laptop.RequestFiles(t.Context(), a.id(), a.Addr().String(), nil, func(reply io.Reader) error {
		if _, err := io.CopyN(io.Discard, reply, chunkBytes); err != nil {
			t.Error(err)
		}
		a.gate.set(laptop.id(), cluster.Removed)
		a.Disconnect(effect.Disconnect{Peer: laptop.id()})
		_, err := io.CopyN(io.Discard, reply, 1<<30)
		return err
	})
	if err == nil {
		t.Error("the copy went on")
	}
	laptop.awaitProblem("has removed this node")
	a.await("the link to end", func() bool { return len(a.peers) == 0 })
}
