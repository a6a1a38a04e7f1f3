package transport

import (
	"bufio"
	"errors"
	"io"
	"sync/atomic"

	"exo/core/wire"
)

type streamLimit struct {
	messages int
	bytes    int64
}

var streamLimits = [wire.PriorityStreams]streamLimit{
	wire.HeartbeatStream: {messages: 256, bytes: 1 << 20},
	wire.ControlStream:   {messages: 1024, bytes: 2 * wire.MaxMessageBytes},
	wire.PayloadStream:   {messages: 2048, bytes: 2 * wire.MaxMessageBytes},
}

// A priorityStream holds the messages that wait for one stream to one peer.
type priorityStream struct {
	queue chan []byte
	free  atomic.Int64 // In bytes.
}

func newPriorityStream(limit streamLimit) *priorityStream {
	s := &priorityStream{queue: make(chan []byte, limit.messages)}
	s.free.Store(limit.bytes)
	return s
}

// offer queues a message if it fits.
func (s *priorityStream) offer(data []byte) bool {
	size := int64(len(data))
	if s.free.Add(-size) >= 0 && size <= wire.MaxMessageBytes {
		select {
		case s.queue <- data:
			return true
		default:
		}
	}
	s.free.Add(size)
	return false
}

// drainInto writes messages as they come. When finish is closed it writes those that are left and
// closes the stream; when abort is, it just returns.
func (s *priorityStream) drainInto(stream io.WriteCloser, finish, abort <-chan struct{}) error {
	out := bufio.NewWriter(stream) // Lets a header and a burst of small messages share a packet.
	for {
		if len(s.queue) == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		select {
		case data := <-s.queue:
			if err := writeFrame(out, data); err != nil {
				return err
			}
			s.free.Add(int64(len(data)))
		case <-finish:
			if len(s.queue) == 0 {
				return errors.Join(out.Flush(), stream.Close())
			}
		case <-abort:
			return nil
		}
	}
}
