package transport

import (
	"errors"
	"net"
	"syscall"
)

// A udpSocket has every method that quic-go looks for. Without one, it would fall back to reading
// and writing single packets, or leave the buffers small.
type udpSocket interface {
	net.Conn
	net.PacketConn
	syscall.Conn
	SetReadBuffer(bytes int) error
	SetWriteBuffer(bytes int) error
	ReadMsgUDP(packet, oob []byte) (n, oobn, flags int, from *net.UDPAddr, err error)
	WriteMsgUDP(packet, oob []byte, to *net.UDPAddr) (n, oobn int, err error)
}

// A lossySocket treats a full interface queue as packet loss, which QUIC recovers from. Linux drops such
// packets silently, but macOS returns ENOBUFS, on which quic-go would close the connection.
type lossySocket struct{ udpSocket }

func (s lossySocket) WriteMsgUDP(packet, oob []byte, to *net.UDPAddr) (n, oobn int, err error) {
	if n, oobn, err = s.udpSocket.WriteMsgUDP(packet, oob, to); errors.Is(err, syscall.ENOBUFS) {
		return len(packet), len(oob), nil
	}
	return n, oobn, err
}
