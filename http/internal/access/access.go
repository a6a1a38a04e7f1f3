// Package access says who is calling the API, and what they may do. This computer needs no key,
// and every other one does.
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
	// Name is a key's, or else says how the caller got in.
	Name string
	Role cluster.Role
	// ID keeps the caller's responses and caches from other callers. It is empty without a key.
	ID string
	// Limited says that the key, whose hash ID then is, has a limit on concurrent requests.
	Limited bool
	// Addr is where a caller without a key is.
	Addr netip.Addr
}

// addrSeed is this process's own, so that clients of two nodes differ though both are on loopback.
var addrSeed = maphash.MakeSeed()

// Share names the caller for a fair share of a model: by its key, or else by its address on this node.
func (c Caller) Share() string {
	if c.ID != "" {
		return c.ID
	}
	return strconv.FormatUint(maphash.String(addrSeed, c.Addr.Unmap().String()), 16)
}

// A Guard identifies callers.
type Guard struct {
	Keys *Keyring
	// ClusterKey is the API key that comes with a cluster key. If it is set, this computer needs a key too.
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

// An identity is a caller, or why there is none.
type identity struct {
	Caller
	refusal *jsonio.Problem
}

type contextKey struct{}

func identityOf(ctx context.Context) identity {
	id, _ := ctx.Value(contextKey{}).(identity)
	return id
}

// CallerOf returns the caller of the request that ctx belongs to. One that is not let in has no role.
func CallerOf(ctx context.Context) Caller { return identityOf(ctx).Caller }

// Require returns an error unless a request's caller has a role.
func Require(r *http.Request, role cluster.Role) error {
	switch id := identityOf(r.Context()); {
	case id.refusal != nil:
		return id.refusal
	case !id.Role.Allows(role):
		return &jsonio.Problem{Status: http.StatusForbidden, Message: fmt.Sprintf(
			`the API key %q has the role %q, and this needs %q; "exo api-key create NAME --role %[3]s" makes such a key`, id.Name, id.Role, role)}
	}
	return nil
}

// Wrap identifies each request's caller, ends the request if its key is revoked, and answers CORS
// preflights. It leaves refusing to [Require], so that each route does that in its own dialect.
func (g Guard) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, revoked := g.identify(r)
		if done := share(w, r, id.refusal); done {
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

const showKey = `send it as "Authorization: Bearer KEY" or "x-api-key: KEY"`

var (
	errElsewhere = unauthorized(`other computers need an API key: run "exo api-key create NAME" on a node of this cluster, and ` + showKey)
	errKeyed     = unauthorized(`this cluster needs an API key: "exo key show --api" prints one on any node, and "exo api-key create NAME" makes others; ` + showKey)
	// errUnknownKey is for this computer too, or revoking a key would give its holder more than before.
	errUnknownKey = unauthorized(`this API key has been revoked, or is another cluster's; "exo api-key create NAME" makes a new one`)
)

func unauthorized(message string) *jsonio.Problem {
	return &jsonio.Problem{Status: http.StatusUnauthorized, Message: message}
}

// identify also returns a context that ends when the caller's key is revoked.
func (g Guard) identify(r *http.Request) (_ identity, revoked context.Context) {
	shown := keysOf(r)
	for _, secret := range shown {
		hash := hashOf(secret)
		if key, ok := g.Keys.find(hash); ok {
			return identity{Caller: Caller{Name: key.Name, Role: key.Role, ID: key.Hash, Limited: key.MaxConcurrent > 0}}, key.revoked
		}
		if g.ClusterKey != "" && subtle.ConstantTimeCompare([]byte(hash), []byte(hashOf(g.ClusterKey))) == 1 {
			return identity{Caller: Caller{Name: cluster.ClusterKeyCaller, Role: cluster.RoleManage, ID: cluster.ClusterKeyCaller}}, context.Background()
		}
	}
	if slices.ContainsFunc(shown, func(secret string) bool { return strings.HasPrefix(secret, keyPrefix) }) {
		return identity{refusal: errUnknownKey}, context.Background()
	}
	return g.withoutKey(r), context.Background()
}

// keysOf returns both places' text. Some clients fill in both, one with a placeholder.
func keysOf(r *http.Request) []string {
	shown := []string{strings.TrimSpace(r.Header.Get("X-Api-Key"))}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		shown = append(shown, strings.TrimSpace(token))
	}
	return shown
}

func (g Guard) withoutKey(r *http.Request) identity {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // The zero address is nobody's.
	// A proxy on this computer calls for others.
	proxied := cmp.Or(r.Header.Get("Forwarded"), r.Header.Get("X-Forwarded-For"), r.Header.Get("X-Real-Ip")) != ""
	local, name := g.Local(from.Addr()) && !proxied, cluster.LocalCaller
	switch {
	case g.ClusterKey != "":
		return identity{refusal: errKeyed}
	case local:
	case g.Open != nil && g.Open(from.Addr()):
		name = cluster.NetworkCaller
	default:
		return identity{refusal: errElsewhere}
	}
	if reason := g.objection(r, local); reason != "" {
		return identity{refusal: &jsonio.Problem{Status: http.StatusForbidden, Message: reason}}
	}
	return identity{Caller: Caller{Name: name, Role: cluster.RoleManage, Addr: from.Addr()}}
}
