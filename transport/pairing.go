package transport

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/schollz/pake/v3"

	"exo/core/cluster"
	"exo/core/input"
)

// Pairing shows that two nodes know one code, and tells neither a listener nor an impostor anything
// that a guess could be tested against:
//
//	joiner                        inviter
//	its half of a PAKE     ──▶    counts a guess
//	                       ◀──    an outcome, its half of the PAKE
//	proof of the PAKE's key ─▶    stores the pairing
//	                       ◀──    an outcome, proof of the PAKE's key
//
// The key is bound to both ids, and the proofs to the TLS session, so neither can be relayed.

const (
	// pairingLimit leaves the inviter time to store the pairing.
	pairingLimit    = 20 * time.Second
	maxPairingBytes = 8 << 10
	// outcomeOK means success. Any other outcome is a [cluster.ErrorCode].
	outcomeOK = "ok"
)

// A pairing is one end of that exchange.
type pairing struct {
	handshake
	stream  *quic.Stream
	limited io.Reader
}

func (hs handshake) beginPairing(ctx context.Context) (pairing, error) {
	stream, err := hs.nextStream(ctx)
	return pairing{hs, stream, io.LimitReader(stream, maxPairingBytes)}, err
}

func (p pairing) newPAKE(code Code) (*pake.Pake, error) {
	side, joiner, inviter := 0, p.ours.node(), p.theirs.node()
	if p.as == acceptor {
		side, joiner, inviter = 1, inviter, joiner
	}
	password := sha256.Sum256([]byte(code)) // The library uses the password as a scalar, unhashed.
	return pake.InitCurveWithIdentities(password[:], side, "p256", []byte(joiner), []byte(inviter))
}

// finish completes the PAKE with the other end's message.
func (p pairing) finish(exchange *pake.Pake, half []byte) (proofs, error) {
	if err := exchange.Update(half); err != nil {
		return proofs{}, err
	}
	key, err := exchange.SessionKey()
	if err != nil {
		return proofs{}, err
	}
	return newProofs(key, p.conn)
}

// ask sends a message, and returns the inviter's reply or its [*cluster.StatusError]. That has a code but
// no reason, since untrusted text must not be shown.
func (p pairing) ask(message []byte) ([]byte, error) {
	if err := writeFrame(p.stream, message); err != nil {
		return nil, err
	}
	outcome, err := readFrame(p.limited)
	if err != nil {
		return nil, err
	} else if string(outcome) != outcomeOK {
		return nil, &cluster.StatusError{Code: cluster.ErrorCode(outcome)}
	}
	return readFrame(p.limited)
}

// reply answers the joiner's next message.
func (p pairing) reply(to func(message []byte) ([]byte, error)) error {
	message, err := readFrame(p.limited)
	if err != nil {
		return err
	}
	reply, err := to(message)
	if statusErr, ok := errors.AsType[*cluster.StatusError](err); ok {
		return errors.Join(err, writeFrame(p.stream, []byte(statusErr.Code)))
	} else if err != nil {
		return err
	}
	return errors.Join(writeFrame(p.stream, []byte(outcomeOK)), writeFrame(p.stream, reply))
}

// proveCode is the joiner's end. It returns nil only if the inviter knows the code too.
func (p pairing) proveCode(code Code) error {
	exchange, err := p.newPAKE(code)
	if err != nil {
		return err
	}
	half, err := p.ask(exchange.Bytes())
	if err != nil {
		return err
	}
	proofs, err := p.finish(exchange, half)
	if err != nil {
		return err
	}
	proof, err := p.ask(proofs.by(dialer))
	if err == nil && !proofs.accepts(proof, acceptor) {
		return &cluster.StatusError{Code: cluster.Invalid}
	}
	return err
}

// servePairing is the inviter's end.
func (m *Mesh) servePairing(hs handshake) {
	ctx, cancel := context.WithTimeout(m.ctx, pairingLimit)
	defer cancel()
	p, err := hs.beginPairing(ctx)
	if err != nil {
		return
	}
	var code string
	var proofs proofs
	if p.reply(func(half []byte) ([]byte, error) {
		answer, err := m.config.Gate.Ask(ctx, input.Guess{Node: hs.theirs.node()})
		if err != nil {
			return nil, err
		}
		code = answer.Code
		exchange, err := p.newPAKE(Code(code))
		if err != nil {
			return nil, err
		}
		proofs, err = p.finish(exchange, half)
		return exchange.Bytes(), err
	}) != nil {
		return
	}
	_ = p.reply(func(proof []byte) ([]byte, error) { // The joiner is told of any error.
		if !proofs.accepts(proof, dialer) {
			return nil, &cluster.StatusError{Code: cluster.Invalid}
		}
		_, err := m.config.Gate.Ask(ctx, input.Redeem{Node: hs.theirs.node(), Name: hs.theirs.name(), Code: code})
		return proofs.by(acceptor), err
	})
}
