// Package wiretap says what an eavesdropper could learn from captured frames.
package wiretap

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
)

// Traffic is a capture, sorted by protocol.
type Traffic struct {
	// Streams has each direction of each TCP connection, put together again.
	Streams map[Flow][]byte
	// Datagrams are those of UDP that are for one host.
	Datagrams map[Flow][][]byte
	// Others are the remaining frames, such as announcements and ARP.
	Others [][]byte
}

// A Flow is one direction between two sockets.
type Flow struct{ From, To netip.AddrPort }

func (f Flow) String() string { return fmt.Sprintf("%s → %s", f.From, f.To) }

const tcp, udp = 6, 17

type segment struct {
	offset int
	data   []byte
}

// Read sorts Ethernet frames. It fails unless they hold every TCP stream from its first byte.
func Read(frames [][]byte) (Traffic, error) {
	t := Traffic{Streams: map[Flow][]byte{}, Datagrams: map[Flow][][]byte{}}
	firsts, segments := map[Flow]uint32{}, map[Flow][]segment{}
	for _, frame := range frames {
		protocol, flow, body := unwrap(frame)
		switch {
		case protocol == udp && !flow.To.Addr().IsMulticast():
			t.Datagrams[flow] = append(t.Datagrams[flow], body[8:])
		case protocol == tcp:
			const syn = 2
			sequence, data := binary.BigEndian.Uint32(body[4:]), body[4*int(body[12]>>4):]
			if body[13]&syn != 0 {
				sequence++
				firsts[flow] = sequence
			}
			if first, begun := firsts[flow]; len(data) > 0 && begun {
				segments[flow] = append(segments[flow], segment{int(sequence - first), data})
			} else if len(data) > 0 {
				return t, fmt.Errorf("%s began before the capture", flow)
			}
		default:
			t.Others = append(t.Others, frame)
		}
	}
	for flow, all := range segments {
		slices.SortFunc(all, func(a, b segment) int { return cmp.Compare(a.offset, b.offset) })
		var stream []byte
		for _, s := range all {
			if s.offset > len(stream) {
				return t, fmt.Errorf("%s lacks its byte %d", flow, len(stream))
			}
			stream = append(stream, s.data[min(len(stream)-s.offset, len(s.data)):]...)
		}
		t.Streams[flow] = stream
	}
	return t, nil
}

// unwrap returns what an IP packet carries, from its TCP or UDP header on.
func unwrap(frame []byte) (protocol byte, flow Flow, body []byte) {
	const ipv4, ipv6 = 0x0800, 0x86dd
	var from, to netip.Addr
	switch packet := frame[14:]; binary.BigEndian.Uint16(frame[12:]) {
	case ipv4:
		protocol, body = packet[9], packet[4*int(packet[0]&15):]
		from, to = netip.AddrFrom4([4]byte(packet[12:])), netip.AddrFrom4([4]byte(packet[16:]))
	case ipv6:
		protocol, body = packet[6], packet[40:]
		from, to = netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:]))
	}
	if protocol == tcp || protocol == udp {
		flow = Flow{netip.AddrPortFrom(from, binary.BigEndian.Uint16(body)), netip.AddrPortFrom(to, binary.BigEndian.Uint16(body[2:]))}
	}
	return protocol, flow, body
}

// Bytes returns how many the streams hold, and the datagrams.
func (t Traffic) Bytes() (streams, datagrams int) {
	for _, stream := range t.Streams {
		streams += len(stream)
	}
	for _, all := range t.Datagrams {
		for _, datagram := range all {
			datagrams += len(datagram)
		}
	}
	return streams, datagrams
}
