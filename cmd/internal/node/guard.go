package node

import (
	"errors"
	"os"

	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
	"exo/http"
)

// newGuard builds the API's access rules. The mesh trusts the same addresses. The key may be nil.
func newGuard(s settings.Settings, key *trust.Key) (http.Guard, error) {
	networks := &trust.Networks{Extra: s.AllowNetworks}
	hostname, _ := os.Hostname() // On an error, requests to this host name need a key.
	guard := http.Guard{
		Keys: &http.Keyring{}, ClusterKey: key.API(), Local: networks.Own, Hostname: hostname, Hosts: s.AllowHosts, Origins: s.AllowOrigins,
	}
	if s.Open && key != nil {
		return guard, errors.New(`--open and a cluster key exclude each other: drop the flag, or run "exo key remove"`)
	} else if s.Open {
		guard.Open = networks.Contains
	}
	return guard, nil
}
