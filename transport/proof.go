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

// proofs shows that both ends of one connection hold the same key.
//
// A proof is a MAC of keying material exported from this TLS session, so it cannot be replayed or relayed.
// It includes the sender's role, so it cannot be reflected.
type proofs struct{ key, session []byte }

func newProofs(key []byte, conn *quic.Conn) (proofs, error) {
	state := conn.ConnectionState().TLS
	session, err := state.ExportKeyingMaterial("EXPORTER-exo-cluster-key", nil, sha256.Size)
	return proofs{key, session}, err
}

// by returns the proof of one role, or nil if there is no key.
func (p proofs) by(r role) []byte {
	if p.key == nil {
		return nil
	}
	mac := hmac.New(sha256.New, p.key)
	mac.Write(p.session)
	mac.Write([]byte(r))
	return mac.Sum(nil)
}

// placeholder is sent instead of a proof to a peer that has not proven the key.
func (p proofs) placeholder() []byte { return bytes.Repeat([]byte{0}, len(p.by(acceptor))) }

// accepts reports whether a message ends with the proof of one role.
func (p proofs) accepts(message []byte, r role) bool {
	return p.key != nil && hmac.Equal(message[max(len(message)-proofBytes, 0):], p.by(r))
}
