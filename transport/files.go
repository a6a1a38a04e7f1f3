package transport

import (
	"context"
	"io"
	"time"

	"github.com/quic-go/quic-go"

	"exo/core/cluster"
)

const (
	maxRequestBytes = 4 << 10
	// writeTimeout is how long a reply waits for a peer that has stopped reading it.
	writeTimeout = time.Minute
)

// RequestFiles sends a request to a peer's [Config.Files] at one of its addresses, and streams the reply to
// read.
func (m *Mesh) RequestFiles(ctx context.Context, peer cluster.NodeID, addr string, request []byte, read func(io.Reader) error) error {
	return m.sendBulk(ctx, peer, addr, bulkFiles, func(stream *quic.Stream) error {
		if _, err := stream.Write(request); err != nil {
			return err
		}
		if err := stream.Close(); err != nil {
			return err
		}
		return read(stream)
	})
}

func (m *Mesh) serveFiles(stream *quic.Stream) {
	_ = stream.SetReadDeadline(time.Now().Add(handshakeLimit))
	if request, err := io.ReadAll(io.LimitReader(stream, maxRequestBytes)); err == nil && m.config.Files != nil {
		m.config.Files(stream.Context(), request, deadlineWriter{stream})
	}
}

type deadlineWriter struct{ stream *quic.Stream }

func (w deadlineWriter) Write(p []byte) (int, error) {
	_ = w.stream.SetWriteDeadline(time.Now().Add(writeTimeout))
	return w.stream.Write(p)
}
