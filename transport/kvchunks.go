package transport

import (
	"context"
	"io"
	"time"

	"github.com/quic-go/quic-go"

	"exo/core/cluster"
)

// SendKVChunks streams what write writes to a peer's [Config.KVChunks] at one of its addresses. It returns
// once the peer has read it all.
func (m *Mesh) SendKVChunks(ctx context.Context, peer cluster.NodeID, addr string, write func(io.Writer) error) error {
	return m.sendBulk(ctx, peer, addr, bulkKVChunks, func(stream *quic.Stream) error {
		if err := write(deadlineWriter{stream}); err != nil {
			return err
		}
		if err := stream.Close(); err != nil {
			return err
		}
		_ = stream.SetReadDeadline(time.Now().Add(writeTimeout))
		_, err := io.Copy(io.Discard, stream)
		return err
	})
}

func (m *Mesh) receiveKVChunks(stream *quic.Stream) {
	if m.config.KVChunks == nil || m.config.KVChunks(stream) != nil {
		stream.CancelRead(0)
	}
}
