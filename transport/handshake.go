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
func (m *Mesh) screen(ctx context.Context, caller *quic.ClientInfo) (context.Context, error) {
	if !m.config.Trusted(addrPort(caller.RemoteAddr).Addr()) {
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
	_, err := m.greet(conn, conn.AcceptStream)
	if err == nil {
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
	if !m.config.Trusted(addr.Addr()) {
		return "", errUntrusted
	}
	conn, err := m.quic.Dial(m.ctx, udpAddr(addr), m.tls, quicConfig)
	if err != nil {
		return "", explainDial(err)
	}
	peer, err := m.greet(conn, conn.OpenStreamSync)
	if closed, ok := errors.AsType[*quic.ApplicationError](err); ok && closed.ErrorCode == codeReplaced {
		return provenID(conn), nil
	}
	if err != nil {
		_ = conn.CloseWithError(codeDone, "")
	}
	return peer, err
}

func explainDial(err error) error {
	if failed, ok := errors.AsType[*quic.TransportError](err); ok && failed.ErrorCode == quic.ConnectionRefused {
		return errors.New("it refuses this node's address, which is outside the networks that it trusts")
	}
	return fmt.Errorf("it cannot be reached (%w): check that it is running and that UDP can get to its port", err)
}

// greet exchanges hellos on a connection's first stream, and adopts the connection if they agree.
func (m *Mesh) greet(conn *quic.Conn, firstStream func(context.Context) (*quic.Stream, error)) (wire.NodeID, error) {
	ctx, cancel := context.WithTimeout(m.ctx, greetingLimit)
	defer cancel()
	ours := m.self
	ours.Serial = m.serial.Add(1)
	stream, err := firstStream(ctx)
	if err != nil {
		return "", err
	}
	theirs, err := exchange(ctx, stream, ours)
	switch {
	case err != nil:
		return "", err
	case theirs.node() != provenID(conn):
		return "", errors.New("its key does not match its id")
	case ours.isSelf(theirs):
		return "", errSelf
	}
	if reason := ours.objection(theirs); reason != "" {
		return "", &mismatch{theirs, reason}
	}
	m.adopt(newLink(conn, ours, theirs))
	return theirs.node(), nil
}

func exchange(ctx context.Context, stream *quic.Stream, ours hello) (hello, error) {
	defer context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Now()) })()
	if _, err := stream.Write(ours.encode()); err != nil {
		return hello{}, err
	}
	if err := stream.Close(); err != nil {
		return hello{}, err
	}
	data, err := io.ReadAll(io.LimitReader(stream, maxHelloBytes))
	if err != nil {
		return hello{}, err
	}
	return decodeHello(data)
}
