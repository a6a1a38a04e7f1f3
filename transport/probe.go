package transport

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/quic-go/quic-go"

	"exo/core/effect"
	"exo/core/input"
)

const (
	probeLimit = 5 * time.Second
	// A probe is probeRounds round trips of one byte, and then a burst that ends at burstBytes or
	// burstTime.
	probeRounds = 8
	burstBytes  = 2 << 20
	burstTime   = 100 * time.Millisecond
)

// Probe measures latency and bandwidth to a peer at one of its addresses.
func (m *Mesh) Probe(ctx context.Context, probe effect.Probe) input.Probed {
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	var found input.Probed
	if err := m.sendBulk(ctx, probe.Peer, probe.Addr, bulkProbe, func(stream *quic.Stream) (err error) {
		found, err = measure(stream)
		return err
	}); err != nil {
		m.config.Log.Debug("an address does not answer", "peer", probe.Peer.Short(), "address", probe.Addr, "cause", err)
		return input.Probed{}
	}
	return found
}

func measure(stream io.ReadWriter) (input.Probed, error) {
	quickest := probeLimit // Take the minimum, since load only adds to a round trip.
	for range probeRounds {
		began, ping := time.Now(), []byte{0}
		if _, err := stream.Write(ping); err != nil {
			return input.Probed{}, err
		}
		if _, err := io.ReadFull(stream, ping); err != nil {
			return input.Probed{}, err
		}
		quickest = min(quickest, time.Since(began))
	}
	began := time.Now()
	bytes, err := io.Copy(io.Discard, io.LimitReader(stream, burstBytes))
	if err != nil || bytes == 0 {
		return input.Probed{}, errors.Join(err, io.ErrUnexpectedEOF)
	}
	return input.Probed{Latency: quickest / 2, BytesPerSecond: bytes * int64(time.Second) / int64(max(time.Since(began), 1))}, nil
}

func serveProbe(stream *quic.Stream) {
	_ = stream.SetDeadline(time.Now().Add(probeLimit))
	if _, err := io.CopyN(stream, stream, probeRounds); err != nil {
		return
	}
	piece := make([]byte, 32<<10)
	for sent, began := 0, time.Now(); sent < burstBytes && time.Since(began) < burstTime; sent += len(piece) {
		if _, err := stream.Write(piece); err != nil {
			return
		}
	}
}
