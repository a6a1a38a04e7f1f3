package transport

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/quic-go/quic-go"
)

// A congestedSocket fails every tenth send as macOS does.
type congestedSocket struct {
	*net.UDPConn
	sends atomic.Int64
}

func (s *congestedSocket) WriteMsgUDP(packet, oob []byte, to *net.UDPAddr) (n, oobn int, err error) {
	if s.sends.Add(1)%10 == 0 {
		return 0, 0, &net.OpError{Op: "write", Net: "udp", Err: os.NewSyscallError("sendmsg", syscall.ENOBUFS)}
	}
	return s.UDPConn.WriteMsgUDP(packet, oob, to)
}

// sendThrough sends data between two QUIC ends on loopback, and returns the number of sends and the
// sender's error.
func sendThrough(t *testing.T, data []byte, wrap func(*congestedSocket) net.PacketConn) (sends int64, err error) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listen := func() *net.UDPConn {
		socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		check(err)
		t.Cleanup(func() { _ = socket.Close() })
		return socket
	}
	identity, err := LoadIdentity(filepath.Join(t.TempDir(), "node.key"))
	check(err)
	config, err := identity.tlsConfig()
	check(err)
	listener, err := quic.Listen(listen(), config, nil)
	check(err)
	defer listener.Close()
	congested := &congestedSocket{UDPConn: listen()}
	conn, err := quic.Dial(t.Context(), wrap(congested), listener.Addr(), config, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.CloseWithError(0, "") }()
	received := make(chan []byte, 1)
	go func() {
		if accepted, err := listener.Accept(t.Context()); err == nil {
			if stream, err := accepted.AcceptUniStream(t.Context()); err == nil {
				all, _ := io.ReadAll(stream)
				received <- all
			}
		}
	}()
	stream, err := conn.OpenUniStream()
	if err == nil {
		_, err = stream.Write(data)
		err = errors.Join(err, stream.Close())
	}
	if err == nil && !bytes.Equal(<-received, data) {
		err = errors.New("other bytes arrived")
	}
	return congested.sends.Load(), err
}

func TestAFullSendQueueLosesPacketsAndNoConnection(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), 200_000)
	if _, err := sendThrough(t, data, func(s *congestedSocket) net.PacketConn { return s }); err == nil {
		t.Error("quic-go now outlasts ENOBUFS by itself, so lossySocket can go")
	}
	// Only quic-go's fast path calls WriteMsgUDP.
	if sends, err := sendThrough(t, data, func(s *congestedSocket) net.PacketConn { return lossySocket{s} }); err != nil || sends < 10 {
		t.Errorf("after %d sends: %v", sends, err)
	}
}
