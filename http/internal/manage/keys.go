package manage

import (
	"cmp"
	"context"
	"net/http"

	"exo/core/cluster"
	"exo/core/input"
	"exo/http/internal/access"
	"exo/http/internal/route"
	"exo/http/overview"
)

func (api API) listKeys(*http.Request) (any, error) { return overview.Keys(api.Node.View()), nil }

type keyRequest struct {
	Name          string       `json:"name"`
	Role          cluster.Role `json:"role"`
	MaxConcurrent int          `json:"max_concurrent"`
}

func (api API) createKey(ctx context.Context, body keyRequest) (any, error) {
	secret, hash := access.NewSecret()
	key := cluster.APIKey{Hash: hash, Name: body.Name, Role: cmp.Or(body.Role, cluster.RoleUse), MaxConcurrent: body.MaxConcurrent}
	_, err := api.Node.Ask(ctx, input.AddKey{Key: key})
	made := overview.NewKey{Key: overview.KeyOf(key), Secret: secret}
	if base := api.PublicURL(); base != "" {
		made.SignInURL = base + "/#key=" + secret // Browsers do not send the fragment, so no proxy logs it.
	}
	return made, err
}

func (api API) revokeKey(r *http.Request) (any, error) {
	name := route.Param(r, "name")
	// Not cancellable: a caller that revokes its own key must still get the result.
	_, err := api.Node.Ask(context.WithoutCancel(r.Context()), input.RevokeKey{Name: name})
	return object{"message": "Key revoked.", "name": name}, err
}
