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

	"exo/core/wire"
)

// A parcel is a piece of a KV cache: two lengths of four big-endian bytes, a JSON header and a body.
// Only its address is read here. Any parcel may be lost, and the core notices that by what does not arrive.
const (
	parcelLengths   = 8
	maxParcelHeader = 1 << 20
	maxParcelBody   = 64 << 20

	// parcelPatience is how long a parcel waits for a peer or a runner that takes none.
	parcelPatience = 5 * time.Second
	// routeLinger keeps the way to a node open between the chunks of a prompt.
	routeLinger = 5 * time.Second
)

// A Ship opens a stream to a node's [Supervisor.TakeParcels] for as long as write runs.
type Ship func(ctx context.Context, node wire.NodeID, write func(io.Writer) error) error

type address struct {
	Node       wire.NodeID `json:"node"`
	Generation string      `json:"generation"`
	Transfer   string      `json:"transfer"`
}

func readParcel(from io.Reader) (parcel []byte, to address, err error) {
	var lengths [parcelLengths]byte
	if _, err := io.ReadFull(from, lengths[:]); err != nil {
		return nil, to, err
	}
	header, body := binary.BigEndian.Uint32(lengths[:]), binary.BigEndian.Uint32(lengths[4:])
	if header > maxParcelHeader || body > maxParcelBody {
		return nil, to, fmt.Errorf("a parcel of %d and %d bytes", header, body)
	}
	parcel = make([]byte, parcelLengths+header+body)
	if _, err := io.ReadFull(from, parcel[copy(parcel, lengths[:]):]); err != nil {
		return nil, to, err
	}
	return parcel, to, json.Unmarshal(parcel[parcelLengths:][:header], &to)
}

// TakeParcels passes each parcel of a stream to the runner that it is for, until the stream ends.
func (s *Supervisor) TakeParcels(stream io.Reader) error {
	for {
		parcel, to, err := readParcel(stream)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if r := s.ofGeneration(to.Generation); r != nil && !offer(s.ctx, r.inbox, parcel) {
			return errors.New("the runner takes no parcels")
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

func offer(ctx context.Context, to chan<- []byte, parcel []byte) bool {
	select {
	case to <- parcel:
		return true
	case <-time.After(parcelPatience):
	case <-ctx.Done():
	}
	return false
}

func (r *runner) writeParcels(p *process) {
	for {
		select {
		case parcel := <-r.inbox:
			_, _ = p.parcels.Write(parcel) // It fails only when the process has ended.
		case <-p.exited:
			return
		}
	}
}

// shipParcels sends on what the runner sends. Once a parcel could not go, the rest of its transfer is
// of no use, and is dropped at once so that it holds up no other.
func (r *runner) shipParcels(ctx context.Context, p *process) {
	const remembered = 64
	var couriers sync.WaitGroup
	defer couriers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	routes := map[wire.NodeID]chan []byte{}
	var broken []string
	for {
		parcel, to, err := readParcel(p.parcels)
		if err != nil {
			return
		}
		if routes[to.Node] == nil {
			route := make(chan []byte, 1)
			routes[to.Node] = route
			couriers.Go(func() { r.carry(ctx, to.Node, route) })
		}
		if !slices.Contains(broken, to.Transfer) && !offer(ctx, routes[to.Node], parcel) {
			broken = append(broken[max(len(broken)-remembered, 0):], to.Transfer)
		}
	}
}

// carry opens a stream whenever there is something for a node. After a failure it takes nothing for
// a while, by which the sender learns of it.
func (r *runner) carry(ctx context.Context, node wire.NodeID, parcels <-chan []byte) {
	next := func(patience <-chan time.Time) []byte {
		select {
		case parcel := <-parcels:
			return parcel
		case <-patience:
		case <-ctx.Done():
		}
		return nil
	}
	for parcel := next(nil); parcel != nil; parcel = next(nil) {
		err := r.ship(ctx, node, func(stream io.Writer) error {
			for ; parcel != nil; parcel = next(time.After(routeLinger)) {
				if _, err := stream.Write(parcel); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil && ctx.Err() == nil {
			r.log.Warn("cannot send a cache", "node", node.Short(), "error", err)
			select {
			case <-time.After(2 * parcelPatience):
			case <-ctx.Done():
			}
		}
	}
}

// socketPair returns our end, which the runtime polls, and theirs, which blocks.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // macOS cannot make the pair and close it on exec in one step.
	defer syscall.ForkLock.RUnlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	err = syscall.SetNonblock(ends[0], true)
	return os.NewFile(uintptr(ends[0]), "parcels"), os.NewFile(uintptr(ends[1]), "parcels"), err
}
