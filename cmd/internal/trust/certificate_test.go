package trust

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// pemFor returns a certificate and its key, as one file.
func pemFor(t *testing.T, names ...string) string {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: names}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(err, keyErr); err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func TestACertificateFollowsItsFilesHoweverTheyAreSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "both.pem")
	save := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("\ufeff" + strings.ReplaceAll(pemFor(t, "localhost", "*.example", "old.example"), "\n", "\r\n"))
	c, err := LoadCertificate(path, path, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	for _, renewal := range []struct{ text, name string }{{"half written", "old.example"}, {pemFor(t, "new.example"), "new.example"}} {
		save(renewal.text)
		if c.readAt = (time.Time{}); c.Name() != renewal.name {
			t.Errorf("the name is %q, want %q", c.Name(), renewal.name)
		}
	}
}
