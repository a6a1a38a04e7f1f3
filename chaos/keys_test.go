package chaos

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

func wantError(t *testing.T, err error, status int, words string) {
	t.Helper()
	if failed, ok := errors.AsType[*api.StatusError](err); !ok || failed.Status != status || !strings.Contains(failed.Body, words) {
		t.Fatalf("got %v, want %d with %q", err, status, words)
	}
}

func TestNamedKeysHoldOnEveryNodeAndShareNothing(t *testing.T) {
	c := rig.OnLoopback(t)
	worker := c.Serve("worker")
	front := c.Start("front", rig.Args("--no-worker"))
	c.Settle()
	ann, bob := front.API, front.API
	ann.Key, bob.Key = worker.MustExo("api-key", "create", "ann", "--max-concurrent", "1"), worker.MustExo("api-key", "create", "bob")

	cached := func(client api.Client) int {
		body, err := client.Send(http.MethodPost, "/v1/chat/completions", []byte(`{"model": "`+rig.Model+`", "max_tokens": 1, `+
			`"messages": [{"role": "user", "content": "`+strings.Repeat("A private matter. ", 40)+`"}]}`))
		rig.Check(t, err)
		var reply struct {
			Usage struct {
				Details struct {
					Cached int `json:"cached_tokens"`
				} `json:"prompt_tokens_details"`
			}
		}
		rig.Check(t, json.Unmarshal(body, &reply))
		return reply.Usage.Details.Cached
	}
	if first, again, other := cached(ann), cached(ann), cached(bob); first > 0 || again == 0 || other > 0 {
		t.Errorf("cached tokens: %d at first, %d with the same key, %d with another", first, again, other)
	}
	if n := front.Metric(`exo_key_generation_tokens_total{key="ann"}`); n != 2 {
		t.Errorf("ann has been counted %v tokens", n)
	}
	_, err := bob.Place(api.Placement{Model: rig.Model, MinNodes: 1})
	wantError(t, err, http.StatusForbidden, "--role manage")

	// While a stream runs, its key is at its limit; revoked through another node, it ends.
	var revoked bool
	answer, err := ann.Stream(t.Context(), rig.Counting(4000), func(sofar api.Answer) {
		if len(sofar.Tokens) > 0 && !revoked {
			revoked = true
			_, err := ann.Stream(t.Context(), rig.Counting(1), nil)
			wantError(t, err, http.StatusTooManyRequests, "limit of 1")
			worker.MustExo("api-key", "revoke", "ann")
		}
	})
	if err == nil || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("the revoked key's stream got %d tokens and %v", len(answer.Tokens), err)
	}

	for _, n := range []*rig.Node{worker, front} {
		n.Stop()
	}
	front.Start()
	ann.URL, bob.URL = front.API.URL, front.API.URL
	_, err = ann.NodeID()
	wantError(t, err, http.StatusUnauthorized, "revoked")
	_, err = bob.NodeID()
	rig.Check(t, err)
}

func TestHTTPSServesClientsAndTheCommandLine(t *testing.T) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Check(t, err)
	template := &x509.Certificate{DNSNames: []string{"exo.example"}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	rig.Check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	rig.Check(t, err)
	chain, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)

	n := rig.OnLoopback(t).Add("a", rig.Args("--no-worker"))
	for name, content := range map[string][]byte{
		"cert.pem": chain, "config.toml": []byte("tls-cert = 'cert.pem'\ntls-key = 'key.pem'\n"), "key.pem": nil,
	} {
		rig.Check(t, os.WriteFile(filepath.Join(n.Home, name), content, 0o600))
	}
	if n.Run() == 0 || !strings.Contains(n.Log(), "key.pem") {
		t.Fatalf("with an empty key: %s", n.Log())
	}
	rig.Check(t, os.WriteFile(filepath.Join(n.Home, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	transport := n.API.HTTP.Transport.(*http.Transport)
	transport.TLSClientConfig, transport.ForceAttemptHTTP2 = &tls.Config{RootCAs: roots, ServerName: "exo.example"}, true
	n.Start()

	if members := n.MustExo("members"); !strings.HasPrefix(n.API.URL, "https://") || !strings.Contains(members, n.ID[:8]) {
		t.Errorf("at %s: %s", n.API.URL, members)
	}
	plain := n.API
	plain.URL = strings.Replace(plain.URL, "https", "http", 1)
	_, err = plain.NodeID()
	wantError(t, err, http.StatusBadRequest, "HTTPS")
}
