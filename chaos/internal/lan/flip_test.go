//go:build root && linux

package lan

import (
	"bytes"
	"io"
	"net"
	"testing"
)

func TestExactlyOneFlippedByteGetsPastTCP(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	l, err := New()
	check(err)
	defer l.Close()
	a, err := l.AddHost()
	check(err)
	b, err := l.AddHost()
	check(err)
	var listener net.Listener
	check(b.Do(func() (err error) {
		listener, err = net.Listen("tcp", b.IP+":0")
		return err
	}))
	defer func() { _ = listener.Close() }()
	sender, err := a.Dial(t.Context(), "tcp", listener.Addr().String())
	check(err)
	defer func() { _ = sender.Close() }()
	receiver, err := listener.Accept()
	check(err)
	defer func() { _ = receiver.Close() }()

	check(a.FlipByte())
	for _, want := range []int{1, 0} {
		data := make([]byte, 4000)
		_, err = sender.Write(data)
		check(err)
		_, err = io.ReadFull(receiver, data)
		check(err)
		if changed := len(data) - bytes.Count(data, []byte{0}); changed != want {
			t.Fatalf("%d bytes changed, want %d", changed, want)
		}
	}
}
