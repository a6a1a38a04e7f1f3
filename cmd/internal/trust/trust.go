// Package trust holds a node's cluster key and TLS certificate, and classifies addresses as this computer's
// or the local network's.
package trust

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// sharedAddressSpace is the CGNAT range, which Tailscale and similar networks use.
var sharedAddressSpace = netip.MustParsePrefix("100.64.0.0/10")

// interfaceCacheTTL keeps a flood of connections from listing the interfaces each time.
const interfaceCacheTTL = 5 * time.Second

// Networks is safe for concurrent use.
type Networks struct {
	// Extra are trusted besides the loopback, private and on-link ones.
	Extra []netip.Prefix

	mu       sync.Mutex
	onLink   []netip.Prefix
	listedAt time.Time
}

// Own reports whether addr is this computer's. Such a source cannot be spoofed, since replies to it never
// leave the computer.
func (n *Networks) Own(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	// The same link-local address can be another computer's on another link.
	return addr.IsLoopback() || (!addr.IsLinkLocalUnicast() && slices.ContainsFunc(n.links(), func(link netip.Prefix) bool { return link.Addr() == addr }))
}

// Contains reports whether a node with --open trusts addr.
func (n *Networks) Contains(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	contains := func(prefix netip.Prefix) bool { return prefix.Contains(addr) }
	return addr.IsLoopback() || addr.IsPrivate() || addr.IsLinkLocalUnicast() || contains(sharedAddressSpace) ||
		slices.ContainsFunc(n.Extra, contains) || slices.ContainsFunc(n.links(), contains)
}

func (n *Networks) links() []netip.Prefix {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.listedAt) > interfaceCacheTTL {
		n.onLink, n.listedAt = nil, time.Now()
		addrs, _ := net.InterfaceAddrs() // On an error, fewer addresses are trusted.
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				n.onLink = append(n.onLink, prefix)
			}
		}
	}
	return n.onLink
}
