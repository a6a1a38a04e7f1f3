package transport

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"

	"exo/core/wire"
)

const chunkBytes = 64 << 10

// endless sends bytes until the peer disconnects, and counts those that the mesh has accepted.
func endless(written *atomic.Int64) func(*Config) {
	return func(c *Config) {
		c.Files = func(_ context.Context, _ []byte, reply io.Writer) {
			for chunk := make([]byte, chunkBytes); ; written.Add(chunkBytes) {
				if _, err := reply.Write(chunk); err != nil {
					return
				}
			}
		}
	}
}

// exchangeMessages passes a message each way on each priority stream.
func exchangeMessages(a, b *testNode, round string) {
	a.t.Helper()
	for priority := range wire.PriorityStream(wire.PriorityStreams) {
		text := fmt.Sprint(round, " on stream ", priority)
		a.send(b, priority, text)
		b.send(a, priority, text)
		a.awaitMessage(text)
		b.awaitMessage(text)
	}
}

func TestABulkCopyHoldsUpNoStreamAndBuffersLittle(t *testing.T) {
	var written, read atomic.Int64
	giver := start(t, endless(&written))
	taker := start(t, withPeer(giver))
	awaitLink(giver, taker)

	ctx, closeConn := context.WithCancel(t.Context())
	resume, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- taker.RequestFiles(ctx, giver.id(), giver.Addr().String(), nil, func(reply io.Reader) (err error) {
			select {
			case <-resume:
			case <-ctx.Done():
			}
			for chunk, n := make([]byte, chunkBytes), 0; err == nil; read.Add(int64(n)) {
				n, err = reply.Read(chunk)
			}
			return err
		})
	}()

	eventually(t, "the window to fill", func() bool { return written.Load() >= bulkWindow-chunkBytes })
	for round := range 10 {
		exchangeMessages(giver, taker, fmt.Sprint("stalled ", round))
	}
	if ahead := written.Load(); ahead > bulkWindow+chunkBytes {
		t.Errorf("the sender is %d bytes ahead of a reader that has stopped", ahead)
	}

	// The copy has no end, so a message that waited for it would never come.
	close(resume)
	for round := int64(1); round <= 4; round++ {
		eventually(t, "the copy to advance", func() bool { return read.Load() > bulkWindow+round*bulkWindow/4 })
		exchangeMessages(giver, taker, fmt.Sprint("flowing ", round))
	}
	select {
	case err := <-ended:
		t.Errorf("the copy broke off: %v", err)
	default:
	}
	closeConn()
}
