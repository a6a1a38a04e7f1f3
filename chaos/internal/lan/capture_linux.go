package lan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Capture records every Ethernet frame that enters the switch, until stop is called. That fails if
// the kernel has dropped any.
func (l *LAN) Capture() (stop func() ([][]byte, error), err error) {
	var socket int
	if err := l.bridge.Do(func() (err error) {
		everything := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
		socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, int(everything))
		return err
	}); err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	if err := errors.Join(
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 256<<20),
		unix.SetsockoptInt(socket, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Usec: 10_000}),
	); err != nil {
		return nil, errors.Join(err, unix.Close(socket))
	}

	var frames [][]byte
	var stopping atomic.Bool
	ended := make(chan error)
	go func() {
		buffer := make([]byte, 1<<20) // A veth passes segments on before they are cut to size.
		for {
			size, err := unix.Read(socket, buffer)
			switch {
			case err == nil:
				frames = append(frames, slices.Clone(buffer[:size]))
			case errors.Is(err, unix.EAGAIN) && stopping.Load():
				ended <- nil
				return
			case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR):
				ended <- err
				return
			}
		}
	}()
	return func() ([][]byte, error) {
		stopping.Store(true)
		failure := <-ended
		stats, err := unix.GetsockoptTpacketStats(socket, unix.SOL_PACKET, unix.PACKET_STATISTICS)
		if err == nil && stats.Drops > 0 {
			err = fmt.Errorf("the capture lacks %d frames", stats.Drops)
		}
		return frames, errors.Join(failure, err, unix.Close(socket))
	}, nil
}
