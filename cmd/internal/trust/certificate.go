package trust

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// rereadAfter is how soon a renewed certificate is served.
const rereadAfter = time.Minute

// A Certificate is the API's TLS certificate, reloaded from its files. It is safe for concurrent use.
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
	chain, chainErr := readText(c.certFile)
	key, keyErr := readText(c.keyFile)
	pair, err := tls.X509KeyPair(chain, key)
	if err = cmp.Or(chainErr, keyErr, err); err != nil {
		return fmt.Errorf("cannot use --tls-cert %s and --tls-key %s: %w", c.certFile, c.keyFile, err)
	}
	c.pair = &pair
	return nil
}

func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}

// Get implements [tls.Config.GetCertificate]. If the files are half renewed, the old certificate stays in
// use.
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

// Name returns a host name that the certificate is valid for, other than localhost or a wildcard, or "".
func (c *Certificate) Name() string {
	pair, _ := c.Get(nil)
	names := pair.Leaf.DNSNames
	if i := slices.IndexFunc(names, func(name string) bool { return name != "localhost" && !strings.Contains(name, "*") }); i >= 0 {
		return names[i]
	}
	return ""
}
