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

// These suffixes cannot be registered publicly, so they are safe from DNS rebinding.
var networkSuffixes = []string{".local", ".lan", ".internal", ".home.arpa", ".ts.net"}

// Only desktop programs have origins with these schemes.
var desktopSchemes = []string{"app", "file", "tauri", "vscode-file", "vscode-webview"}

// checkOrigin protects keyless access from DNS rebinding and cross-site requests. It returns why it denies
// a request, or "".
func (g Guard) checkOrigin(r *http.Request, local bool) string {
	if host := (&url.URL{Host: r.Host}).Hostname(); !g.isLocalName(host) && !allows(g.Hosts, strings.TrimSuffix(host, ".")) {
		return fmt.Sprintf("the host name %q is not known to be this computer's; --allow-host admits others, and so does an API key", host)
	}
	origin := r.Header.Get("Origin")
	scheme, _, _ := strings.Cut(origin, "://")
	if origin == "" || isOwnOrigin(origin, r.Host) || allows(g.Origins, origin) || (local && slices.Contains(desktopSchemes, scheme)) {
		return ""
	}
	return fmt.Sprintf("pages from %q may not call this API; --allow-origin admits them, and so does an API key", origin)
}

// handleCORS lets a page read the reply, unless its origin was denied. It answers a preflight, and then
// reports true.
func handleCORS(w http.ResponseWriter, r *http.Request, denial *jsonio.Problem) (done bool) {
	w.Header().Add("Vary", "Origin")
	origin, method, headers := r.Header.Get("Origin"), r.Header.Get("Access-Control-Request-Method"), r.Header.Get("Access-Control-Request-Headers")
	preflight := origin != "" && r.Method == http.MethodOptions && method != ""
	// A preflight carries no key, but lists the headers that the request will have.
	keyFollows := preflight && (strings.Contains(headers, "authorization") || strings.Contains(headers, "x-api-key"))
	if origin == "" || (denial != nil && denial.Status == http.StatusForbidden && !keyFollows) {
		if preflight {
			jsonio.WriteError(w, denial)
		}
		return preflight
	}
	w.Header().Set("Access-Control-Allow-Origin", origin)
	w.Header().Set("Access-Control-Allow-Credentials", "true")
	if preflight {
		w.Header().Set("Access-Control-Allow-Methods", method)
		w.Header().Set("Access-Control-Allow-Headers", headers)
		w.Header().Set("Access-Control-Max-Age", "600")
	}
	return preflight
}

// isLocalName reports whether a host name is safe from DNS rebinding.
func (g Guard) isLocalName(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	own := strings.TrimSuffix(strings.ToLower(g.Hostname), ".local")
	if _, err := netip.ParseAddr(host); err == nil || slices.Contains([]string{"", "localhost", own, own + ".local"}, host) || strings.HasSuffix(host, ".localhost") {
		return true
	}
	return g.Open != nil && (!strings.Contains(host, ".") ||
		slices.ContainsFunc(networkSuffixes, func(suffix string) bool { return strings.HasSuffix(host, suffix) }))
}

// isOwnOrigin reports whether a page came from this node, or from the browser's own machine.
func isOwnOrigin(origin, host string) bool {
	page, err := url.Parse(origin)
	if err != nil || page.Host == "" {
		return false
	}
	addr, _ := netip.ParseAddr(page.Hostname())
	return strings.EqualFold(page.Host, host) || page.Hostname() == "localhost" || addr.IsLoopback()
}

// fromOtherSite reports whether a page that this node did not serve has made a request.
func fromOtherSite(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin != "" && !strings.EqualFold(host, r.Host)
}

func allows(list []string, name string) bool {
	return slices.ContainsFunc(list, func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(strings.TrimSuffix(allowed, "/"), name)
	})
}
