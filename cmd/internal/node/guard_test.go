package node

import (
	"net/netip"
	"testing"

	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
)

func TestOnlyOpenTrustsTheNetwork(t *testing.T) {
	neighbour, far := netip.MustParseAddr("192.168.77.77"), netip.MustParseAddr("203.0.113.9")
	closed, err := newGuard(settings.Settings{AllowNetworks: []netip.Prefix{netip.PrefixFrom(far, 32)}}, nil)
	if err != nil || closed.Open != nil || closed.Local(neighbour) || closed.Local(far) || !closed.Local(netip.IPv6Loopback()) {
		t.Errorf("with no settings: %+v, %v", closed, err)
	}
	open, err := newGuard(settings.Settings{Open: true}, nil)
	if err != nil || !open.Open(neighbour) || open.Open(far) {
		t.Errorf("with --open: %+v, %v", open, err)
	}
	if _, err := newGuard(settings.Settings{Open: true}, trust.NewKey()); err == nil {
		t.Error("--open undoes a cluster key")
	}
}
