// Package access keeps the API to the local network, and keeps web pages from calling it through a
// browser that happens to be on that network.
package access

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"exo/http/internal/jsonio"
)

// Nobody can register a name under these, and so nobody outside can point one at a local address.
var localSuffixes = []string{".localhost", ".local", ".lan", ".internal", ".home.arpa", ".ts.net"}

// A Guard decides who may call.
type Guard struct {
	Trusted func(netip.Addr) bool
	// Hosts and Origins are allowed besides the local ones. "*" allows all.
	Hosts, Origins []string
}

// Wrap refuses the calls that the guard does not allow, and answers CORS preflights for the rest.
func (g Guard) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reason := g.objection(r); reason != "" {
			jsonio.WriteError(w, &jsonio.Problem{Status: http.StatusForbidden, Message: reason})
			return
		}
		w.Header().Add("Vary", "Origin")
		if origin := r.Header.Get("Origin"); origin != "" {
			w.Header().Set("Access-Control-Allow-Origin", origin)
			w.Header().Set("Access-Control-Allow-Credentials", "true")
			if method := r.Header.Get("Access-Control-Request-Method"); r.Method == http.MethodOptions && method != "" {
				w.Header().Set("Access-Control-Allow-Methods", method)
				w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
				w.Header().Set("Access-Control-Max-Age", "600")
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

func (g Guard) objection(r *http.Request) string {
	caller, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || !g.Trusted(caller.Addr()) {
		return fmt.Sprintf("%s is not on a local network; --allow-network admits others", caller.Addr())
	}
	if host := (&url.URL{Host: r.Host}).Hostname(); !isLocalName(host) && !allows(g.Hosts, strings.TrimSuffix(host, ".")) {
		return fmt.Sprintf("the host name %q is not a local one; --allow-host admits others", host)
	}
	if origin := r.Header.Get("Origin"); origin != "" && !isOwnOrigin(origin, r.Host) && !allows(g.Origins, origin) {
		return fmt.Sprintf("pages from %q may not call this API; --allow-origin admits them", origin)
	}
	return ""
}

func isLocalName(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	_, err := netip.ParseAddr(host)
	return err == nil || !strings.Contains(host, ".") ||
		slices.ContainsFunc(localSuffixes, func(suffix string) bool { return strings.HasSuffix(host, suffix) })
}

// isOwnOrigin is true of this node's pages, and of pages served by the browser's own machine.
func isOwnOrigin(origin, host string) bool {
	page, err := url.Parse(origin)
	if err != nil || page.Host == "" {
		return false
	}
	addr, _ := netip.ParseAddr(page.Hostname())
	return strings.EqualFold(page.Host, host) || page.Hostname() == "localhost" || addr.IsLoopback()
}

func allows(list []string, name string) bool {
	return slices.ContainsFunc(list, func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(strings.TrimSuffix(allowed, "/"), name)
	})
}
