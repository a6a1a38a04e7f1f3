package transport

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"

	"github.com/quic-go/quic-go"
)

// A role is one end of a connection.
type role string

// The values go into proofs, so they are permanent.
const (
	dialer   role = "caller"
	acceptor role = "answerer"
)

const proofBytes = sha256.Size

// proofs shows, on one connection, that its ends hold the same key.
//
// A proof is a MAC of a secret that TLS has agreed for this connection alone, so it is worthless on
// any other, and to anyone in the middle. It names its maker's role, so it cannot be sent back.
type proofs struct{ key, session []byte }

func newProofs(key []byte, conn *quic.Conn) (proofs, error) {
	state := conn.ConnectionState().TLS
	session, err := state.ExportKeyingMaterial("EXPORTER-exo-cluster-key", nil, sha256.Size)
	return proofs{key, session}, err
}

// by returns what ends the greeting of one role. With no key, that is nothing.
func (p proofs) by(r role) []byte {
	if p.key == nil {
		return nil
	}
	mac := hmac.New(sha256.New, p.key)
	mac.Write(p.session)
	mac.Write([]byte(r))
	return mac.Sum(nil)
}

// placeholder stands in for the proof that a stranger is not given.
func (p proofs) placeholder() []byte { return bytes.Repeat([]byte{0}, len(p.by(acceptor))) }

// accepts reports whether a greeting ends with the proof of one role.
func (p proofs) accepts(message []byte, r role) bool {
	return p.key != nil && hmac.Equal(message[max(len(message)-proofBytes, 0):], p.by(r))
}
