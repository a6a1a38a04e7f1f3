package transport

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"exo/core/wire"
)

const fuzzedNode = "00112233445566778899aabbccddeeff"

func FuzzReadFrame(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02hi\x00\x00\x00\x00"))
	f.Add([]byte("\x01\x00\x00\x00cut short"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var rewritten bytes.Buffer
		reader := iotest.HalfReader(bytes.NewReader(stream))
		data, err := readFrame(reader)
		for ; err == nil; data, err = readFrame(reader) {
			_ = writeFrame(&rewritten, data)
		}
		whole := rewritten.Len() == len(stream)
		if !bytes.HasPrefix(stream, rewritten.Bytes()) || errors.Is(err, io.EOF) != whole {
			t.Errorf("%x was read as %x, and then %v", stream, rewritten.Bytes(), err)
		}
	})
}

func addHellos(f *testing.F) {
	f.Add(newHello(fuzzedNode, 1, wire.ProtocolVersion, "v1", "1.0", 52414).encode())
	f.Add(append(newHello("ff", 2, 9, "v9", "\xff9.0", 1).encode(), "a later field"...))
	f.Add(newHello("ff", 3, wire.ProtocolVersion, "lab", "", 0).encode())
}

func FuzzDecodeHello(f *testing.F) {
	addHellos(f)
	ours := newHello(fuzzedNode, 1, wire.ProtocolVersion, "v1", "1.0", 52414)
	f.Fuzz(func(t *testing.T, data []byte) {
		theirs, err := decodeHello(data)
		if err != nil {
			return
		}
		if known := theirs.encode(); !bytes.HasPrefix(data, known[:len(known)-nameBytes]) {
			t.Errorf("%x was read as %+v", data, theirs)
		}
		here, there := ours.incompatibility(theirs), theirs.incompatibility(ours)
		if (here == "") != (there == "") || !utf8.ValidString(here) {
			t.Errorf("one end says %q, and the other %q", here, there)
		}
	})
}

func FuzzHearAnnouncement(f *testing.F) {
	addHellos(f)
	// The mesh trusts nobody, so it sends nothing to the ports that the fuzzer makes up.
	m, err := Listen(Config{
		Identity: newIdentity(f), Bind: loopback, Namespace: "v1",
		Gate: &fakeGate{}, Local: func(netip.Addr) bool { return false }, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(m.Close)
	f.Fuzz(func(t *testing.T, data []byte) {
		m.onAnnouncement(data, loopback)
		problems := len(m.Problems())
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(m.dialQueue) > maxDialledNodes || problems > maxProblems || len(m.Nearby()) > maxNeighbours {
			t.Errorf("%d nodes are being dialled, and %d problems kept", len(m.dialQueue), problems)
		}
	})
}
