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
	"time"
)

func announcement(t *testing.T, layout string) []byte {
	text, err := os.ReadFile("../testdata/discovery/announcement-" + layout + ".hex")
	if err != nil {
		t.Fatal(err)
	}
	golden, err := hex.DecodeString(strings.Join(strings.Fields(string(text)), ""))
	if err != nil {
		t.Fatal(err)
	}
	return golden
}

func TestAnnouncementLayoutIsPermanent(t *testing.T) {
	want := newHello("00112233445566778899aabbccddeeff", 0x0102030405060708, 1, "v1", "0.1.0", 52414)
	copy(want.Name[:], "studio")
	for _, layout := range []string{"v2", "v1"} {
		golden := announcement(t, layout)
		if got := want.encode(); !slices.Equal(got[:len(golden)], golden) {
			t.Errorf("%s is encoded as %x", layout, got)
		}
		if got, err := decodeHello(append(golden, "a later field"...)); err != nil || got != want {
			t.Errorf("%s is decoded as %+v, %v", layout, got, err)
		}
		for _, bad := range [][]byte{nil, golden[:len(golden)-1], make([]byte, len(golden))} {
			if _, err := decodeHello(bad); err == nil {
				t.Errorf("%x was accepted", bad)
			}
		}
		want.Layout, want.Name = 1, [nameBytes]byte{}
	}
}

func TestAStrangerIsShownAsNearbyAndNeverDialled(t *testing.T) {
	a, b := start(t, nonLocal), start(t, func(c *Config) { c.Name = "caf\u00e9\n\x1b[2J\xff" })
	if !a.onAnnouncement(b.self.encode(), loopback) || a.onAnnouncement(b.self.encode(), loopback) {
		t.Error("b was not a newcomer once")
	}
	if got := a.Nearby(); len(got) != 1 || got[0].Node != b.id() || got[0].Name != "caf\u00e9[2J" || got[0].Addr != b.Addr() {
		t.Errorf("nearby: %+v", got)
	}
	if late := a.neighbours.current(time.Now().Add(time.Minute)); len(late) > 0 {
		t.Errorf("a minute later: %+v", late)
	}
	a.Close()
	if a.serial.Load() > 0 || len(a.Problems()) > 0 || strings.Count(a.logged.String(), "exo invite") != 1 {
		t.Errorf("%d connections, the problems %v, and the log:\n%s", a.serial.Load(), a.Problems(), &a.logged)
	}
}

func TestAnAnnouncementStartsALink(t *testing.T) {
	a, b := start(t), start(t)
	if !a.onAnnouncement(b.self.encode(), loopback) {
		t.Error("b was not a newcomer")
	}
	awaitLink(a, b)
	if a.onAnnouncement(b.self.encode(), loopback) || a.onAnnouncement(a.self.encode(), loopback) {
		t.Error("a known node was a newcomer")
	}
}

func TestAnotherVersionIsShownOnlyIfItWasMeantToJoin(t *testing.T) {
	a := start(t)
	announce := func(protocol uint16, namespace string) {
		a.onAnnouncement(newHello(newIdentity(t).ID, 1, protocol, namespace, "2.0", a.Addr().Port()).encode(), loopback)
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
	attach := func(index int, flags net.Flags, ip string) ifaceAddr {
		return ifaceAddr{net.Interface{Index: index, Flags: flags}, netip.MustParseAddr(ip)}
	}
	all := []ifaceAddr{
		attach(1, net.FlagLoopback, "127.0.0.1"),
		attach(2, net.FlagMulticast, "10.0.0.2"),
		attach(2, net.FlagMulticast, "10.0.0.3"),
		attach(3, net.FlagMulticast, "10.1.0.2"),
		attach(4, net.FlagPointToPoint, "100.64.0.2"),
	}
	for _, c := range []struct {
		bind string
		have []ifaceAddr
		want string
	}{
		{"0.0.0.0", all, "10.0.0.2 10.1.0.2"},
		{"0.0.0.0", all[:1], "127.0.0.1"},
		{"10.0.0.3", all, "10.0.0.3"},
		{"127.0.0.2", all, "127.0.0.2"},
		{"100.64.0.2", all, ""},
	} {
		chosen := chooseInterfaces(c.have, netip.MustParseAddr(c.bind))
		var got []string
		for _, index := range slices.Sorted(maps.Keys(chosen)) {
			got = append(got, chosen[index].ip.String())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("bound to %s: chose %v, want %s", c.bind, got, c.want)
		}
	}
}
