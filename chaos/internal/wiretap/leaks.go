package wiretap

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// A Leak is something in the traffic that is not ciphertext.
type Leak struct {
	Kind  Kind
	Where string
}

// A Kind is how a leak was found.
type Kind string

// The kinds of leak.
const (
	Secret     Kind = "a secret"
	NotTLS     Kind = "not TLS 1.3"
	LowEntropy Kind = "low entropy"
)

const (
	// A block of random bytes has 7.81 bits a byte, give or take 0.02. One of floats has about 7.1.
	blockBytes, leastEntropy = 1024, 7.6
	// quicHeaderBytes covers what is readable at the start of a QUIC packet.
	quicHeaderBytes = 64
)

// Leaks searches everything for secrets. Hidden states cannot be searched for, so it also wants
// every stream to be TLS 1.3, and all payloads to look random.
func (t Traffic) Leaks(secrets Secrets) (leaks []Leak) {
	search := func(where string, data []byte) {
		for name, secret := range secrets {
			if bytes.Contains(data, secret) {
				leaks = append(leaks, Leak{Secret, fmt.Sprintf("%s holds %s", where, name)})
			}
		}
	}
	weigh := func(where string, data []byte) {
		for block := range slices.Chunk(data, blockBytes) {
			if bits := entropy(block); len(block) == blockBytes && bits < leastEntropy {
				leaks = append(leaks, Leak{LowEntropy, fmt.Sprintf("%s has a block of %.2f bits a byte", where, bits)})
				return
			}
		}
	}
	for flow, stream := range t.Streams {
		where := "TCP " + flow.String()
		search(where, stream)
		sealed, rest := splitTLS(stream)
		if len(rest) > 0 {
			leaks = append(leaks, Leak{NotTLS, fmt.Sprintf("%s, from byte %d", where, len(stream)-len(rest))})
		}
		weigh(where, append(sealed, rest...))
	}
	for flow, datagrams := range t.Datagrams {
		var sealed []byte
		for _, datagram := range datagrams {
			sealed = append(sealed, datagram[min(len(datagram), quicHeaderBytes):]...)
		}
		search("UDP "+flow.String(), slices.Concat(datagrams...))
		weigh("UDP "+flow.String(), sealed)
	}
	search("another frame", slices.Concat(t.Others...))
	return leaks
}

// splitTLS returns the bodies of a stream's encrypted records, and all that follows the last record
// that TLS 1.3 allows. Only the hellos are in the clear there, and they come first.
func splitTLS(stream []byte) (sealed, rest []byte) {
	const (
		changeCipherSpec, handshake, applicationData = 20, 22, 23
		clientHello, serverHello                     = 1, 2
		headerBytes, mostBytes                       = 5, 1<<14 + 256
	)
	choosesVersion13 := []byte{0, 43, 0, 2, 3, 4}
	for greeted := false; len(stream) > headerBytes; greeted = true {
		size := int(binary.BigEndian.Uint16(stream[3:]))
		kind, body := stream[0], stream[headerBytes:min(headerBytes+size, len(stream))] // The capture may end within a record.
		switch {
		case stream[1] != 3 || size == 0 || size > mostBytes:
			return sealed, stream
		case kind == applicationData && greeted:
			sealed = append(sealed, body...)
		case kind == changeCipherSpec && greeted && size == 1:
		case kind == handshake && sealed == nil && (body[0] == clientHello || (body[0] == serverHello && bytes.Contains(body, choosesVersion13))):
		default:
			return sealed, stream
		}
		stream = stream[headerBytes+len(body):]
	}
	return sealed, stream
}

// entropy is in bits a byte.
func entropy(data []byte) (bits float64) {
	var counts [256]int
	for _, b := range data {
		counts[b]++
	}
	for _, count := range counts {
		if count > 0 {
			share := float64(count) / float64(len(data))
			bits -= share * math.Log2(share)
		}
	}
	return bits
}
