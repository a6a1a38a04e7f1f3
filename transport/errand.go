package transport

import (
	"context"
	"errors"
	"io"
	"net/netip"

	"github.com/quic-go/quic-go"

	"exo/core/wire"
)

// An errand is bulk work between two nodes. It has a connection of its own, so it shares no window
// with the link's lanes, and can go to another address than the link does.
type errand byte

// An errand's number is the first byte of its stream, and is permanent.
const (
	errandProbe   errand = 1
	errandFiles   errand = 2
	errandParcels errand = 3
)

// errandWindow fills 10 Gbit/s at a round trip of several milliseconds.
const errandWindow = 8 << 20

var errandConfig = func() *quic.Config {
	config := quicConfig.Clone()
	config.InitialStreamReceiveWindow, config.MaxStreamReceiveWindow = errandWindow, errandWindow
	return config
}()

// sendErrand has do talk to a peer at one of its addresses. The connection ends with do or the context.
func (m *Mesh) sendErrand(ctx context.Context, peer wire.NodeID, addr string, kind errand, do func(*quic.Stream) error) error {
	to, err := netip.ParseAddrPort(addr)
	if err != nil {
		return err
	}
	conn, err := m.dial(ctx, to, errandConfig)
	if err != nil {
		return err
	}
	hangUp := func() { _ = conn.CloseWithError(codeDone, "") }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	if provenID(conn) != peer {
		return errors.New("another node has that address")
	}
	if g, err := m.greet(conn, caller, aside); err != nil {
		return err
	} else if err := m.admit(g); err != nil {
		return err
	}
	stream, err := conn.OpenStreamSync(ctx)
	if err != nil {
		return err
	}
	if _, err := stream.Write([]byte{byte(kind)}); err != nil {
		return err
	}
	return do(stream)
}

// serveErrand leaves it to the caller to hang up, since that could discard what it has yet to read.
func (m *Mesh) serveErrand(conn *quic.Conn) {
	hangUp := func() { _ = conn.CloseWithError(codeDone, "") }
	defer hangUp()
	defer context.AfterFunc(m.ctx, hangUp)()
	ctx, cancel := context.WithTimeout(m.ctx, greetingLimit)
	defer cancel()
	stream, err := conn.AcceptStream(ctx)
	if err != nil {
		return
	}
	var kind [1]byte
	if _, err := io.ReadFull(stream, kind[:]); err != nil {
		return
	}
	switch errand(kind[0]) {
	case errandProbe:
		answerProbe(stream)
	case errandFiles:
		m.answerFiles(stream)
	case errandParcels:
		m.takeParcels(stream)
	}
	_ = stream.Close()
	m.pause(quicConfig.MaxIdleTimeout, conn.Context().Done())
}
