package trust

import (
	"net/netip"
	"testing"
	"time"
)

func TestContains(t *testing.T) {
	networks := &Networks{
		Extra:  []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")},
		onLink: []netip.Prefix{netip.MustParsePrefix("2001:db8:1::5/64")}, listedAt: time.Now().Add(time.Hour),
	}
	for addr, want := range map[string]bool{
		"127.0.0.1": true, "::ffff:192.168.1.2": true, "fe80::1%en0": true, "100.101.102.103": true,
		"203.0.113.9": true, "2001:db8:1::9": true,
		"198.51.100.1": false, "100.128.0.1": false, "2001:db8:2::9": false,
	} {
		if got := networks.Contains(netip.MustParseAddr(addr)); got != want {
			t.Errorf("%s: got %t", addr, got)
		}
	}
}

func TestOwn(t *testing.T) {
	networks := &Networks{
		onLink: []netip.Prefix{netip.MustParsePrefix("192.168.1.5/24"), netip.MustParsePrefix("fe80::1/64")}, listedAt: time.Now().Add(time.Hour),
	}
	for addr, want := range map[string]bool{"127.0.0.2": true, "::ffff:192.168.1.5": true, "192.168.1.6": false, "fe80::1%en0": false} {
		if got := networks.Own(netip.MustParseAddr(addr)); got != want {
			t.Errorf("%s: got %t", addr, got)
		}
	}
}
