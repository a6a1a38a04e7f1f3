package wiretap

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func record(kind byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{kind, 3, 3}, uint16(len(body))), body...)
}

func TestEachKindOfLeakIsFound(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	noise := make([]byte, 8192)
	_, _ = source.Read(noise)
	var floats []byte
	for random := rand.New(source); len(floats) < 2304; { // One hidden state of a small model.
		floats = binary.LittleEndian.AppendUint32(floats, math.Float32bits(float32(random.NormFloat64())))
	}
	hello, sealed := record(22, []byte{2, 0, 43, 0, 2, 3, 4}), record(23, noise)
	stream := func(parts ...[]byte) Traffic { return Traffic{Streams: map[Flow][]byte{{}: slices.Concat(parts...)}} }
	datagrams := func(all ...[]byte) Traffic { return Traffic{Datagrams: map[Flow][][]byte{{}: all}} }

	for name, c := range map[string]struct {
		traffic Traffic
		want    []Kind
	}{
		"TLS 1.3":                {stream(hello, record(20, []byte{1}), sealed, sealed[:100]), nil},
		"QUIC":                   {datagrams(noise[:1200], noise[1200:1230], noise[2000:]), nil},
		"TLS 1.2":                {stream(record(22, []byte{2, 3, 3}), record(23, noise)), []Kind{NotTLS}},
		"no handshake":           {stream(sealed), []Kind{NotTLS}},
		"floats after TLS":       {stream(hello, sealed, floats), []Kind{NotTLS, LowEntropy}},
		"floats dressed as TLS":  {stream(hello, sealed, record(23, floats), sealed), []Kind{LowEntropy}},
		"floats over UDP":        {datagrams(noise, floats), []Kind{LowEntropy}},
		"ids in MessagePack":     {datagrams(noise, []byte{0x93, 0xcd, 1, 44, 0xcd, 1, 144, 0xcd, 1, 244}), []Kind{Secret}},
		"ids in JSON":            {stream([]byte(`{"tokens": [1, 300, 400, 500]}`)), []Kind{Secret, NotTLS}},
		"text in base64":         {Traffic{Others: [][]byte{[]byte("SGk6IGEgcHJpdmF0ZSBtYXR0ZXIu")}}, []Kind{Secret}},
		"text in a short packet": {datagrams([]byte("a private matter")), []Kind{Secret}},
	} {
		var got []Kind
		for _, leak := range c.traffic.Leaks(SecretsOf("a private matter", 300, 400, 500)) {
			got = append(got, leak.Kind)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
