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

// Nobody can register a name under these, so only the local network can point one at this computer.
var networkSuffixes = []string{".local", ".lan", ".internal", ".home.arpa", ".ts.net"}

// No web page can have an origin with one of these schemes. Desktop programs do.
var desktopSchemes = []string{"app", "file", "tauri", "vscode-file", "vscode-webview"}

// objection keeps a web page from calling without a key through a browser that needs none.
func (g Guard) objection(r *http.Request, local bool) string {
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

// share lets a page read the reply, unless its origin is what was refused. It reports whether the
// request was a preflight, which it has then answered.
func share(w http.ResponseWriter, r *http.Request, refusal *jsonio.Problem) (done bool) {
	w.Header().Add("Vary", "Origin")
	origin, method, headers := r.Header.Get("Origin"), r.Header.Get("Access-Control-Request-Method"), r.Header.Get("Access-Control-Request-Headers")
	preflight := origin != "" && r.Method == http.MethodOptions && method != ""
	// A preflight has no key, but says whether the request will.
	keyFollows := preflight && (strings.Contains(headers, "authorization") || strings.Contains(headers, "x-api-key"))
	if origin == "" || (refusal != nil && refusal.Status == http.StatusForbidden && !keyFollows) {
		if preflight {
			jsonio.WriteError(w, refusal)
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

// isLocalName is false of any name that a stranger could serve a page under and then point here.
func (g Guard) isLocalName(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	own := strings.TrimSuffix(strings.ToLower(g.Hostname), ".local")
	if _, err := netip.ParseAddr(host); err == nil || slices.Contains([]string{"", "localhost", own, own + ".local"}, host) || strings.HasSuffix(host, ".localhost") {
		return true
	}
	return g.Open != nil && (!strings.Contains(host, ".") ||
		slices.ContainsFunc(networkSuffixes, func(suffix string) bool { return strings.HasSuffix(host, suffix) }))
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
