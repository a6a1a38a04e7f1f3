package transport

import (
	"encoding/hex"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestAnnouncementLayoutIsPermanent(t *testing.T) {
	text, err := os.ReadFile("../testdata/discovery/announcement-v1.hex")
	if err != nil {
		t.Fatal(err)
	}
	golden, err := hex.DecodeString(strings.Join(strings.Fields(string(text)), ""))
	if err != nil {
		t.Fatal(err)
	}
	want := newHello("00112233445566778899aabbccddeeff", 0x0102030405060708, 1, "v1", "0.1.0", 52414)
	if got := want.encode(); !slices.Equal(got, golden) {
		t.Errorf("encoded as %x", got)
	}
	if got, err := decodeHello(append(golden, "a later field"...)); err != nil || got != want {
		t.Errorf("decoded as %+v, %v", got, err)
	}
	for _, bad := range [][]byte{nil, golden[:len(golden)-1], make([]byte, len(golden))} {
		if _, err := decodeHello(bad); err == nil {
			t.Errorf("%x was accepted", bad)
		}
	}
}

func TestHearingANewcomerLinksIt(t *testing.T) {
	a, b := start(t), start(t)
	if !a.hear(b.self.encode(), loopback) {
		t.Error("b was not a newcomer")
	}
	awaitLink(a, b)
	if a.hear(b.self.encode(), loopback) || a.hear(a.self.encode(), loopback) {
		t.Error("a known node was a newcomer")
	}
}

func TestAnotherVersionIsShownOnlyIfItWasMeantToJoin(t *testing.T) {
	a := start(t)
	announce := func(protocol uint16, namespace string) {
		a.hear(newHello(newIdentity(t).ID, 1, protocol, namespace, "2.0", a.Addr().Port()).encode(), loopback)
	}
	announce(1, "lab")
	announce(2, "lab")
	if problems := a.Problems(); len(problems) > 0 {
		t.Errorf("another cluster is a problem: %v", problems)
	}
	announce(2, "v2")
	a.awaitProblem("exo 2.0 with protocol 2, and this node exo 1.0 with protocol 1")
}

func TestChoiceOfInterfaces(t *testing.T) {
	attach := func(index int, flags net.Flags, ip string) attachment {
		return attachment{net.Interface{Index: index, Flags: flags}, netip.MustParseAddr(ip)}
	}
	all := []attachment{
		attach(1, net.FlagLoopback, "127.0.0.1"),
		attach(2, net.FlagMulticast, "10.0.0.2"),
		attach(2, net.FlagMulticast, "10.0.0.3"),
		attach(3, net.FlagMulticast, "10.1.0.2"),
		attach(4, net.FlagPointToPoint, "100.64.0.2"),
	}
	for _, c := range []struct {
		bind string
		have []attachment
		want string
	}{
		{"0.0.0.0", all, "10.0.0.2 10.1.0.2"},
		{"0.0.0.0", all[:1], "127.0.0.1"},
		{"10.0.0.3", all, "10.0.0.3"},
		{"127.0.0.2", all, "127.0.0.2"},
		{"100.64.0.2", all, ""},
	} {
		chosen := chooseAttachments(c.have, netip.MustParseAddr(c.bind))
		var got []string
		for _, index := range slices.Sorted(maps.Keys(chosen)) {
			got = append(got, chosen[index].ip.String())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("bound to %s: chose %v, want %s", c.bind, got, c.want)
		}
	}
}
