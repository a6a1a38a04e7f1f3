package transport

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/quic-go/quic-go"

	"exo/core/cluster"
)

// An Identity is the key pair by which other nodes know this one.
type Identity struct {
	// ID is derived from the public key, so a handshake proves it.
	ID  cluster.NodeID
	key ed25519.PrivateKey
}

// LoadIdentity reads the key at path, creating it if there is none. A damaged file is an error
// and is left alone, since replacing it would silently make this a different node.
func LoadIdentity(path string) (Identity, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createKey(path); err == nil {
			data, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return Identity{}, fmt.Errorf("loading the node's key: %w", err)
	}
	key, ok := parseKey(data)
	if !ok {
		return Identity{}, fmt.Errorf("the node's key %s is damaged: restore it, or delete it to start as a new node", path)
	}
	return Identity{ID: idOf(key.Public().(ed25519.PublicKey)), key: key}, nil
}

func idOf(key ed25519.PublicKey) cluster.NodeID {
	sum := sha256.Sum256(key)
	return cluster.NodeID(hex.EncodeToString(sum[:16]))
}

func parseKey(data []byte) (ed25519.PrivateKey, bool) {
	block, _ := pem.Decode(data)
	if block == nil {
		return nil, false
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	key, ok := parsed.(ed25519.PrivateKey)
	return key, ok && err == nil
}

// createKey atomically writes a new key at path, unless another process gets there first.
func createKey(path string) error {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	folder := filepath.Dir(path)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(folder, ".key-*") // With mode 0600.
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	if err := errors.Join(pem.Encode(temp, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	// A hard link never replaces an existing file. A rename would, and renameio offers nothing else.
	if err := os.Link(temp.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := os.Open(folder)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// alpn is the same in every protocol version, so that incompatible nodes get as far as telling
// each other their versions.
const alpn = "exo"

// tlsConfig serves for both ends of a connection. There is no certificate authority: TLS proves
// that a peer holds the key in its certificate, and that key is its name.
func (i Identity) tlsConfig() (*tls.Config, error) {
	if i.key == nil {
		return nil, errors.New("the mesh needs an identity")
	}
	blank := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, i.key.Public(), i.key)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{alpn},
		Certificates:           []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: i.key}},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true,
		SessionTicketsDisabled: true,
	}, nil
}

// provenID returns the id of the node at the other end, or "" if its key is not a node's.
func provenID(conn *quic.Conn) cluster.NodeID {
	key, ok := conn.ConnectionState().TLS.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	if !ok {
		return ""
	}
	return idOf(key)
}

// resetKey is the QUIC stateless reset key. It is the same after a restart, so the new process can reset
// the old one's connections on their next packet, and peers redial without waiting for a timeout.
func (i Identity) resetKey() *quic.StatelessResetKey {
	return (*quic.StatelessResetKey)(i.Derive("exo stateless reset"))
}

// Derive returns a secret of this node's that is the same after a restart, and differs for each purpose.
func (i Identity) Derive(purpose string) []byte {
	mac := hmac.New(sha256.New, i.key.Seed())
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}
