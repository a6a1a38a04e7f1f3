package host

import (
	"net/netip"
	"slices"
	"testing"

	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
)

func TestOnlyAKeyLiftsTheLimitsOnWhereCallersAre(t *testing.T) {
	public := netip.MustParseAddr("198.51.100.1")
	for _, key := range []*trust.Key{nil, trust.NewKey()} {
		g, keyed := newGate(settings.Settings{}, key), key != nil
		if g.trusted(public) != keyed || slices.Contains(g.hosts, "*") != keyed || slices.Contains(g.origins, "*") != keyed || (g.key.API() != "") != keyed {
			t.Errorf("with key %v, the gate is %+v", key, g)
		}
	}
}
