package transport

import (
	"testing"

	"exo/core/effect"
	"exo/core/input"
)

func TestAProbeMeasuresAPeerAndLeavesItsLinkAlone(t *testing.T) {
	a := start(t)
	b := start(t, withPeer(a))
	awaitLink(a, b)

	if got := a.Probe(t.Context(), effect.Probe{Peer: b.id(), Addr: b.Addr().String()}); got.Latency <= 0 || got.BytesPerSecond <= 0 {
		t.Errorf("got %+v", got)
	}
	b.await("the one connection", func() bool { return b.connections == 1 && b.peers[a.id()] != "" })
}

func TestAProbeFindsNothingWhereThePeerIsNot(t *testing.T) {
	a, b, keyed := start(t), start(t), start(t, holding("another"))
	for _, probe := range []effect.Probe{
		{Peer: keyed.id(), Addr: b.Addr().String()}, {Peer: b.id(), Addr: a.Addr().String()}, {Peer: keyed.id(), Addr: keyed.Addr().String()},
	} {
		if got := a.Probe(t.Context(), probe); got != (input.Probed{}) {
			t.Errorf("%+v finds %+v", probe, got)
		}
	}
	b.wantNoConnection()
}
