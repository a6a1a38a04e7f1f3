// Package access authenticates and authorizes API callers. By default, local callers need no key and all
// others do.
package access

import (
	"cmp"
	"context"
	"crypto/subtle"
	"fmt"
	"hash/maphash"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/requestlog"
)

// A Caller is whoever made a request.
type Caller struct {
	// Name is the key's name, or a reserved name such as cluster.LocalCaller.
	Name string
	Role cluster.Role
	// ID isolates the caller's stored responses and prefix cache. It is empty without a key.
	ID string
	// Limited means that the key has a limit on concurrent requests. ID is then the key's hash.
	Limited bool
	// Addr is set for a caller without a key.
	Addr netip.Addr
	// Local means on this computer, and neither through a proxy nor from another site's page.
	Local bool
}

// addrSeed differs per process, so that loopback clients of two nodes get different ids.
var addrSeed = maphash.MakeSeed()

// FairShareID identifies the caller to the fair scheduler: by its key, or else by its address.
func (c Caller) FairShareID() string {
	if c.ID != "" {
		return c.ID
	}
	return strconv.FormatUint(maphash.String(addrSeed, c.Addr.Unmap().String()), 16)
}

// A Guard identifies callers.
type Guard struct {
	Keys *Keyring
	// ClusterKey is the API key derived from the cluster key. If it is set, local callers need a key too.
	ClusterKey string
	// Local says which addresses are this computer's.
	Local func(netip.Addr) bool
	// Hostname is this computer's.
	Hostname string
	// Open, unless it is nil, says which other addresses need no key.
	Open func(netip.Addr) bool
	// Hosts and Origins are allowed without a key, besides the local ones. "*" allows all.
	Hosts, Origins []string
}

// An identity is a caller, or the reason for denying the request.
type identity struct {
	Caller
	denial *jsonio.Problem
}

type contextKey struct{}

func identityOf(ctx context.Context) identity {
	id, _ := ctx.Value(contextKey{}).(identity)
	return id
}

// CallerOf returns the caller of ctx's request. A denied caller has no role.
func CallerOf(ctx context.Context) Caller { return identityOf(ctx).Caller }

// Require returns an error unless a request's caller has a role.
func Require(r *http.Request, role cluster.Role) error {
	switch id := identityOf(r.Context()); {
	case id.denial != nil:
		return id.denial
	case !id.Role.Allows(role):
		return &jsonio.Problem{Status: http.StatusForbidden, Message: fmt.Sprintf(
			`the API key %q has the role %q, and this needs %q; "exo api-key create NAME --role %[3]s" makes such a key`, id.Name, id.Role, role)}
	}
	return nil
}

// Wrap identifies each request's caller, cancels the request if its key is revoked, and answers CORS
// preflights. Denial is left to [Require], so that each route reports it in its own dialect.
func (g Guard) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, revoked := g.identify(r)
		id.Local = g.isLocal(r) && !fromOtherSite(r)
		if done := handleCORS(w, r, id.denial); done {
			return
		}
		if id.ID != "" {
			requestlog.Add(r.Context(), slog.String("key", id.Name))
		}
		ctx, cancel := context.WithCancelCause(context.WithValue(r.Context(), contextKey{}, id))
		defer cancel(nil)
		defer context.AfterFunc(revoked, func() { cancel(errUnknownKey) })()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

const keyUsage = `send it as "Authorization: Bearer KEY" or "x-api-key: KEY"`

var (
	errRemote = unauthorized(`other computers need an API key: run "exo api-key create NAME" on a node of this cluster, and ` + keyUsage)
	errKeyed  = unauthorized(`this cluster needs an API key: "exo key show --api" prints one on any node, and "exo api-key create NAME" makes others; ` + keyUsage)
	// errUnknownKey applies to local callers too. Otherwise a revoked key would get the full access of a
	// keyless local caller.
	errUnknownKey = unauthorized(`this API key has been revoked, or is another cluster's; "exo api-key create NAME" makes a new one`)
)

func unauthorized(message string) *jsonio.Problem {
	return &jsonio.Problem{Status: http.StatusUnauthorized, Message: message}
}

// identify also returns a context that ends when the caller's key is revoked.
func (g Guard) identify(r *http.Request) (_ identity, revoked context.Context) {
	presented := keysOf(r)
	for _, secret := range presented {
		hash := hashOf(secret)
		if key, ok := g.Keys.find(hash); ok {
			return identity{Caller: Caller{Name: key.Name, Role: key.Role, ID: key.Hash, Limited: key.MaxConcurrent > 0}}, key.revoked
		}
		if g.ClusterKey != "" && subtle.ConstantTimeCompare([]byte(hash), []byte(hashOf(g.ClusterKey))) == 1 {
			return identity{Caller: Caller{Name: cluster.ClusterKeyCaller, Role: cluster.RoleManage, ID: cluster.ClusterKeyCaller}}, context.Background()
		}
	}
	if slices.ContainsFunc(presented, func(secret string) bool { return strings.HasPrefix(secret, keyPrefix) }) {
		return identity{denial: errUnknownKey}, context.Background()
	}
	return g.withoutKey(r), context.Background()
}

// keysOf returns the keys from both headers. Some clients set both, one with a placeholder.
func keysOf(r *http.Request) []string {
	presented := []string{strings.TrimSpace(r.Header.Get("X-Api-Key"))}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		presented = append(presented, strings.TrimSpace(token))
	}
	return presented
}

// isLocal does not count a request that comes through a local proxy.
func (g Guard) isLocal(r *http.Request) bool {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	return cmp.Or(r.Header.Get("Forwarded"), r.Header.Get("X-Forwarded-For"), r.Header.Get("X-Real-Ip")) == "" && g.Local(from.Addr())
}

func (g Guard) withoutKey(r *http.Request) identity {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // On an error, the zero address matches nothing.
	local, name := g.isLocal(r), cluster.LocalCaller
	switch {
	case g.ClusterKey != "":
		return identity{denial: errKeyed}
	case local:
	case g.Open != nil && g.Open(from.Addr()):
		name = cluster.NetworkCaller
	default:
		return identity{denial: errRemote}
	}
	if reason := g.checkOrigin(r, local); reason != "" {
		return identity{denial: &jsonio.Problem{Status: http.StatusForbidden, Message: reason}}
	}
	return identity{Caller: Caller{Name: name, Role: cluster.RoleManage, Addr: from.Addr()}}
}
