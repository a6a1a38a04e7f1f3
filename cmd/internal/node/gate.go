package node

import (
	"errors"
	"os"

	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
	"exo/http"
)

// newGate says who may call the API. The mesh goes by the same addresses. The key may be nil.
func newGate(s settings.Settings, key *trust.Key) (http.Guard, error) {
	networks := &trust.Networks{Extra: s.AllowNetworks}
	hostname, _ := os.Hostname() // Without it, fewer names are answered to.
	gate := http.Guard{
		Keys: &http.Keyring{}, ClusterKey: key.API(), Local: networks.Own, Hostname: hostname, Hosts: s.AllowHosts, Origins: s.AllowOrigins,
	}
	if s.Open && key != nil {
		return gate, errors.New(`--open and a cluster key exclude each other: drop the flag, or run "exo key remove"`)
	} else if s.Open {
		gate.Open = networks.Contains
	}
	return gate, nil
}
