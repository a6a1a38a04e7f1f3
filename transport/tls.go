package transport

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"

	"github.com/quic-go/quic-go"

	"exo/core/cluster"
)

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
	mac := hmac.New(sha256.New, i.key.Seed())
	mac.Write([]byte("exo stateless reset"))
	return (*quic.StatelessResetKey)(mac.Sum(nil))
}
