package host

import (
	"net/netip"

	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
)

// A gate says who may reach the mesh and the API.
type gate struct {
	key            *trust.Key
	trusted        func(netip.Addr) bool
	hosts, origins []string
}

// newGate goes by where a caller is only if there is no key. A key is better proof than an address,
// and a web page that a browser was lured to does not have it.
func newGate(s settings.Settings, key *trust.Key) gate {
	if key != nil {
		return gate{key: key, trusted: netip.Addr.IsValid, hosts: []string{"*"}, origins: []string{"*"}}
	}
	networks := &trust.Networks{Extra: s.AllowNetworks}
	return gate{trusted: networks.Contains, hosts: s.AllowHosts, origins: s.AllowOrigins}
}
