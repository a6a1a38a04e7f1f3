package trust

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
)

// rereadAfter is how soon a renewed certificate is served.
const rereadAfter = time.Minute

// A Certificate is the API's, and follows its files. It is safe for concurrent use.
type Certificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mu     sync.Mutex
	pair   *tls.Certificate
	readAt time.Time
}

// LoadCertificate reads a PEM chain and its private key.
func LoadCertificate(certFile, keyFile string, log *slog.Logger) (*Certificate, error) {
	c := &Certificate{certFile: certFile, keyFile: keyFile, log: log}
	return c, c.read()
}

func (c *Certificate) read() error {
	c.readAt = time.Now()
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("cannot use --tls-cert %s and --tls-key %s: %w", c.certFile, c.keyFile, err)
	}
	c.pair = &pair
	return nil
}

// Get is for [tls.Config.GetCertificate]. Files that are half renewed leave the old one in use.
func (c *Certificate) Get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) > rereadAfter {
		if err := c.read(); err != nil {
			c.log.Warn("keeping the certificate that is in use", "error", err)
		}
	}
	return c.pair, nil
}

// Name returns a host name by which other computers can check the certificate, or nothing.
func (c *Certificate) Name() string {
	pair, _ := c.Get(nil)
	names := pair.Leaf.DNSNames
	if i := slices.IndexFunc(names, func(name string) bool { return name != "localhost" && !strings.Contains(name, "*") }); i >= 0 {
		return names[i]
	}
	return ""
}
