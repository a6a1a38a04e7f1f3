package runner

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"exo/core/cluster"
)

// A KV chunk is a piece of a KV cache: two 4-byte big-endian lengths, a JSON header and a body. Only the
// address in its header is read here. Delivery is best effort: the core times out a transfer that stalls.
const (
	kvChunkLengths   = 8
	maxKVChunkHeader = 1 << 20
	maxKVChunkBody   = 64 << 20

	// kvChunkTimeout is how long a KV chunk waits for a peer or a runner that is not reading.
	kvChunkTimeout = 5 * time.Second
	// streamLinger keeps the stream to a node open between the chunks of a prompt.
	streamLinger = 5 * time.Second
)

// A SendKV opens a stream to a node's [Supervisor.ReceiveKVChunks] for as long as write runs.
type SendKV func(ctx context.Context, node cluster.NodeID, write func(io.Writer) error) error

type address struct {
	Node       cluster.NodeID `json:"node"`
	Generation string         `json:"generation"`
	Transfer   string         `json:"transfer"`
}

func readKVChunk(from io.Reader) (chunk []byte, to address, err error) {
	var lengths [kvChunkLengths]byte
	if _, err := io.ReadFull(from, lengths[:]); err != nil {
		return nil, to, err
	}
	header, body := binary.BigEndian.Uint32(lengths[:]), binary.BigEndian.Uint32(lengths[4:])
	if header > maxKVChunkHeader || body > maxKVChunkBody {
		return nil, to, fmt.Errorf("a KV chunk of %d and %d bytes", header, body)
	}
	chunk = make([]byte, kvChunkLengths+header+body)
	if _, err := io.ReadFull(from, chunk[copy(chunk, lengths[:]):]); err != nil {
		return nil, to, err
	}
	return chunk, to, json.Unmarshal(chunk[kvChunkLengths:][:header], &to)
}

// ReceiveKVChunks passes each KV chunk of a stream to the runner that it is for, until the stream ends.
func (s *Supervisor) ReceiveKVChunks(stream io.Reader) error {
	for {
		chunk, to, err := readKVChunk(stream)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if r := s.ofGeneration(to.Generation); r != nil && !offer(s.ctx, r.inbox, chunk) {
			return errors.New("the runner takes no KV chunks")
		}
	}
}

func (s *Supervisor) ofGeneration(generation string) *runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.runners {
		if r.generation == generation {
			return r
		}
	}
	return nil
}

func offer(ctx context.Context, to chan<- []byte, chunk []byte) bool {
	select {
	case to <- chunk:
		return true
	case <-time.After(kvChunkTimeout):
	case <-ctx.Done():
	}
	return false
}

func (r *runner) writeKVChunks(p *process) {
	for {
		select {
		case chunk := <-r.inbox:
			_, _ = p.kvChunks.Write(chunk) // It fails only when the process has ended.
		case <-p.exited:
			return
		}
	}
}

// sendKVChunks forwards the runner's KV chunks to their nodes. After one is lost, the rest of its transfer
// is useless, and is dropped so that it blocks no other.
func (r *runner) sendKVChunks(ctx context.Context, p *process) {
	const remembered = 64
	var senders sync.WaitGroup
	defer senders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queues := map[cluster.NodeID]chan []byte{}
	var broken []string
	for {
		chunk, to, err := readKVChunk(p.kvChunks)
		if err != nil {
			return
		}
		if queues[to.Node] == nil {
			queue := make(chan []byte, 1)
			queues[to.Node] = queue
			senders.Go(func() { r.sendTo(ctx, to.Node, queue) })
		}
		if !slices.Contains(broken, to.Transfer) && !offer(ctx, queues[to.Node], chunk) {
			broken = append(broken[max(len(broken)-remembered, 0):], to.Transfer)
		}
	}
}

// sendTo opens a stream whenever there are chunks for a node. After a failure it stops reading for a while,
// so that sendKVChunks times out and drops the transfer.
func (r *runner) sendTo(ctx context.Context, node cluster.NodeID, kvChunks <-chan []byte) {
	next := func(timeout <-chan time.Time) []byte {
		select {
		case chunk := <-kvChunks:
			return chunk
		case <-timeout:
		case <-ctx.Done():
		}
		return nil
	}
	for chunk := next(nil); chunk != nil; chunk = next(nil) {
		err := r.sendKV(ctx, node, func(stream io.Writer) error {
			for ; chunk != nil; chunk = next(time.After(streamLinger)) {
				if _, err := stream.Write(chunk); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil && ctx.Err() == nil {
			r.log.Warn("cannot send a cache", "node", node.Short(), "error", err)
			select {
			case <-time.After(2 * kvChunkTimeout):
			case <-ctx.Done():
			}
		}
	}
}

// socketPair returns our end, which is non-blocking for Go's poller, and the runner's, which blocks.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // macOS has no SOCK_CLOEXEC.
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	err = syscall.SetNonblock(ends[0], true)
	return os.NewFile(uintptr(ends[0]), "kv"), os.NewFile(uintptr(ends[1]), "kv"), err
}
