package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"exo/http/internal/jsonio"
)

// Key returns a check that wants the key as a bearer token or as x-api-key. Some clients send both,
// one of them a placeholder, so either will do. With no key, it admits everyone.
func Key(key string) func(*http.Request) error {
	// Digests have one length, so the time that a comparison takes tells nothing at all.
	want := sha256.Sum256([]byte(key))
	matches := func(shown string) bool {
		got := sha256.Sum256([]byte(strings.TrimSpace(shown)))
		return subtle.ConstantTimeCompare(got[:], want[:]) == 1
	}
	return func(r *http.Request) error {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if key == "" || matches(r.Header.Get("X-Api-Key")) || (strings.EqualFold(scheme, "Bearer") && matches(token)) {
			return nil
		}
		return &jsonio.Problem{
			Status:  http.StatusUnauthorized,
			Message: `this cluster needs its API key, as "Authorization: Bearer KEY" or "x-api-key: KEY"; "exo key" shows it on any node`,
		}
	}
}
