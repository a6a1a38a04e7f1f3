package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/quic-go/quic-go"

	"exo/core/wire"
)

// greetingLimit bounds the exchange of hellos on a new connection.
const greetingLimit = 5 * time.Second

// The codes with which a connection is closed.
const (
	codeDone     quic.ApplicationErrorCode = iota // Its work is over, for whatever reason.
	codeReplaced                                  // Another connection to the same node won.
)

var (
	errSelf      = errors.New("the address is this node's own")
	errUntrusted = errors.New("its address is outside the trusted networks")
)

// A mismatch is a node that answered, but that this one must not link with.
type mismatch struct {
	peer   hello
	reason string
}

func (e *mismatch) Error() string { return e.reason }

func (e *mismatch) at(addr string) Problem {
	return Problem{Node: e.peer.node(), Addr: addr, Reason: e.reason, Protocol: int(e.peer.Protocol), Release: e.peer.release()}
}

// screen refuses an untrusted caller before any cryptography is spent on it.
func (m *Mesh) screen(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
	if !m.config.Trusted(addrPort(client.RemoteAddr).Addr()) {
		return nil, errUntrusted
	}
	return ctx, nil
}

func (m *Mesh) accept(listener *quic.Listener) {
	defer func() { _ = listener.Close() }()
	for {
		conn, err := listener.Accept(m.ctx)
		if err != nil {
			return
		}
		m.tasks.Go(func() { m.answer(conn) })
	}
}

// answer completes a connection that a peer has made.
func (m *Mesh) answer(conn *quic.Conn) {
	ours, theirs, err := m.greet(conn, answerer, 0)
	switch {
	case err == nil && theirs.Flags&aside != 0:
		m.serveErrand(conn)
		return
	case err == nil:
		m.adopt(newLink(conn, ours, theirs))
		return
	}
	if refused, ok := errors.AsType[*mismatch](err); ok {
		m.problems.report(time.Now(), refused.at(conn.RemoteAddr().String()))
	}
	// Closing at once could discard our hello, from which the caller learns what is wrong.
	m.pause(greetingLimit, conn.Context().Done())
	_ = conn.CloseWithError(codeDone, "")
}

// connect links with whichever node is at addr, and returns its id.
func (m *Mesh) connect(addr netip.AddrPort) (wire.NodeID, error) {
	conn, err := m.dial(m.ctx, addr, quicConfig)
	if err != nil {
		return "", err
	}
	ours, theirs, err := m.greet(conn, caller, 0)
	if closed, ok := errors.AsType[*quic.ApplicationError](err); ok && closed.ErrorCode == codeReplaced {
		return provenID(conn), nil
	}
	if err != nil {
		_ = conn.CloseWithError(codeDone, "")
		return "", err
	}
	m.adopt(newLink(conn, ours, theirs))
	return theirs.node(), nil
}

func (m *Mesh) dial(ctx context.Context, addr netip.AddrPort, config *quic.Config) (*quic.Conn, error) {
	if !m.config.Trusted(addr.Addr()) {
		return nil, errUntrusted
	}
	conn, err := m.quic.Dial(ctx, udpAddr(addr), m.tls, config)
	if err != nil {
		return nil, explainDial(err)
	}
	return conn, nil
}

func explainDial(err error) error {
	if failed, ok := errors.AsType[*quic.TransportError](err); ok && failed.ErrorCode == quic.ConnectionRefused {
		return errors.New("it refuses this node's address, which is outside the networks that it trusts")
	}
	return fmt.Errorf("it cannot be reached (%w): check that it is running and that UDP can get to its port", err)
}

// greet exchanges hellos on a connection's first stream, and fails unless they agree.
func (m *Mesh) greet(conn *quic.Conn, as role, flags uint8) (ours, theirs hello, err error) {
	ctx, cancel := context.WithTimeout(m.ctx, greetingLimit)
	defer cancel()
	ours = m.self
	ours.Flags |= flags
	ours.Serial = m.serial.Add(1)
	proofs, err := newProofs(m.config.Key, conn)
	if err != nil {
		return ours, theirs, err
	}
	exchange := call
	if as == answerer {
		exchange = respond
	}
	greeting, proven, err := exchange(ctx, conn, ours, proofs)
	if err != nil {
		return ours, theirs, err
	}
	theirs, err = decodeHello(greeting)
	switch {
	case err != nil:
		return ours, theirs, err
	case theirs.node() != provenID(conn):
		return ours, theirs, errors.New("its key does not match its id")
	case ours.isSelf(theirs):
		return ours, theirs, errSelf
	}
	if reason := ours.objection(theirs); reason != "" {
		return ours, theirs, &mismatch{theirs, reason}
	}
	if !proven {
		return ours, theirs, &mismatch{theirs, "it has another cluster key: " + shareKey}
	}
	return ours, theirs, nil
}

// call speaks first. It returns the peer's greeting, and whether that proves the cluster key.
func call(ctx context.Context, conn *quic.Conn, ours hello, p proofs) (greeting []byte, proven bool, err error) {
	stream, err := conn.OpenStreamSync(ctx)
	if err != nil {
		return nil, false, err
	}
	defer limit(ctx, stream)()
	if err := say(stream, ours, p.by(caller)); err != nil {
		return nil, false, err
	}
	greeting, err = io.ReadAll(io.LimitReader(stream, maxHelloBytes))
	return greeting, p.accepts(greeting, answerer), err
}

// respond is the other end of call. Only a caller that has proven the key is given a proof.
func respond(ctx context.Context, conn *quic.Conn, ours hello, p proofs) (greeting []byte, proven bool, err error) {
	stream, err := conn.AcceptStream(ctx)
	if err != nil {
		return nil, false, err
	}
	defer limit(ctx, stream)()
	if greeting, err = io.ReadAll(io.LimitReader(stream, maxHelloBytes)); err != nil {
		return nil, false, err
	}
	proof := p.withheld()
	if proven = p.accepts(greeting, caller); proven {
		proof = p.by(answerer)
	}
	return greeting, proven, say(stream, ours, proof)
}

func say(stream *quic.Stream, ours hello, proof []byte) error {
	if _, err := stream.Write(append(ours.encode(), proof...)); err != nil {
		return err
	}
	return stream.Close()
}

// limit ends a stream's reads and writes with the context.
func limit(ctx context.Context, stream *quic.Stream) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Now()) })
}
