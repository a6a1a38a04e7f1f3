package transport

import (
	"context"
	"io"
	"time"

	"github.com/quic-go/quic-go"

	"exo/core/cluster"
)

const (
	maxQuestionBytes = 4 << 10
	// unreadLimit is how long a reply waits for a peer that has stopped reading it.
	unreadLimit = time.Minute
)

// AskFiles puts a question to a peer's [Config.Files] at one of its addresses, and has read take
// the reply, of any length, as it arrives.
func (m *Mesh) AskFiles(ctx context.Context, peer cluster.NodeID, addr string, question []byte, read func(io.Reader) error) error {
	return m.sendBulk(ctx, peer, addr, bulkFiles, func(stream *quic.Stream) error {
		if _, err := stream.Write(question); err != nil {
			return err
		}
		if err := stream.Close(); err != nil {
			return err
		}
		return read(stream)
	})
}

func (m *Mesh) answerFiles(stream *quic.Stream) {
	_ = stream.SetReadDeadline(time.Now().Add(greetingLimit))
	if question, err := io.ReadAll(io.LimitReader(stream, maxQuestionBytes)); err == nil && m.config.Files != nil {
		m.config.Files(stream.Context(), question, impatientWriter{stream})
	}
}

type impatientWriter struct{ stream *quic.Stream }

func (w impatientWriter) Write(p []byte) (int, error) {
	_ = w.stream.SetWriteDeadline(time.Now().Add(unreadLimit))
	return w.stream.Write(p)
}
