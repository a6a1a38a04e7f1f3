// Package trust holds what a node is told to trust: its cluster key, its TLS certificate, and which
// addresses are its own computer's and its local network's.
package trust

import (
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// sharedSpace is where Tailscale and similar networks put their machines.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// onLinkAge bounds how often a flood of strangers can make the node list its interfaces.
const onLinkAge = 5 * time.Second

// Networks is safe for concurrent use.
type Networks struct {
	// Extra are trusted besides the loopback, private and on-link ones.
	Extra []netip.Prefix

	mu       sync.Mutex
	onLink   []netip.Prefix
	listedAt time.Time
}

// Own reports whether addr is this computer's. A connection from one cannot be forged, since the
// replies never leave the computer.
func (n *Networks) Own(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	// The same link-local address can be another computer's on another link.
	return addr.IsLoopback() || (!addr.IsLinkLocalUnicast() && slices.ContainsFunc(n.links(), func(link netip.Prefix) bool { return link.Addr() == addr }))
}

// Contains reports whether an open node trusts addr.
func (n *Networks) Contains(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	contains := func(prefix netip.Prefix) bool { return prefix.Contains(addr) }
	return addr.IsLoopback() || addr.IsPrivate() || addr.IsLinkLocalUnicast() || contains(sharedSpace) ||
		slices.ContainsFunc(n.Extra, contains) || slices.ContainsFunc(n.links(), contains)
}

func (n *Networks) links() []netip.Prefix {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.listedAt) > onLinkAge {
		n.onLink, n.listedAt = nil, time.Now()
		addrs, _ := net.InterfaceAddrs() // Without them, fewer addresses are trusted.
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				n.onLink = append(n.onLink, prefix)
			}
		}
	}
	return n.onLink
}
