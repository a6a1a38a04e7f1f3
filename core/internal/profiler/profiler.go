// Package profiler decides when a node measures its memory and its links, and keeps it awake while
// it works. A measurement would slow a request and be spoiled by it, so they are taken only at rest.
package profiler

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/mono"
)

const (
	// A figure is taken again after freshFor, and a failure after retryAfter.
	freshFor   = 6 * time.Hour
	retryAfter = 5 * time.Minute
	// typicalHop weighs latency against throughput: a few dozen tokens' hidden states.
	typicalHop = 256 << 10
	// maxAddresses bounds the probes of one peer. A machine with containers has dozens.
	maxAddresses = 8
)

// A target is one address of one run of a peer.
type target struct {
	peer cluster.Member
	addr netip.AddrPort
	path *cluster.Path // nil unless it answers
	due  mono.Time
}

// A Profiler holds what a node has measured.
type Profiler struct {
	out   *outbox.Outbox
	peers *peers.Table

	bandwidth    int64
	bandwidthDue mono.Time
	targets      map[cluster.NodeID][]*target
	// mapped is the version of each peer's status, and the address of its link, that its ways are from.
	mapped map[cluster.NodeID]source

	// While a measurement is in flight, probing is its way or nil, and disturbed says that work came.
	measuring, disturbed bool
	probing              *target
	changed, awake       bool
}

type source struct {
	boot    cluster.BootID
	version uint64
	link    string
}

// New returns a survey that has measured nothing.
func New(table *peers.Table, out *outbox.Outbox) *Profiler {
	return &Profiler{out: out, peers: table, targets: map[cluster.NodeID][]*target{}, mapped: map[cluster.NodeID]source{}}
}

// Reconcile starts the next measurement that is due, if the node is at rest.
func (s *Profiler) Reconcile(now mono.Time, link func(cluster.NodeID) string, ownsRequests bool) {
	working := ownsRequests || s.working(s.peers.Self)
	if working != s.awake {
		s.awake = working
		s.out.Emit(effect.StayAwake{On: working})
	}
	s.disturbed = s.disturbed || working
	s.follow(link)
	if !s.measuring && !working {
		s.measuring, s.disturbed = s.startNext(now), false
	}
	// A status goes to every peer, so a whole round of probes shares one.
	if s.changed && !s.measuring {
		s.changed = false
		s.out.StatusChanged(outbox.AtOnce)
	}
}

// working reports whether a node downloads, starts a runner, or has a part in a request.
func (s *Profiler) working(peer *peers.Peer) bool {
	return len(peer.Status.Downloads) > 0 || slices.ContainsFunc(peer.Status.Runners, func(r cluster.RunnerReport) bool {
		first, _ := s.peers.Report(&r.Assignment, 0)
		return len(first.Requests) > 0 || (!r.Phase.Ready() && r.Phase != cluster.Failed)
	})
}

func (s *Profiler) startNext(now mono.Time) bool {
	if s.peers.Self.Status.Profile.Backend != "" && now >= s.bandwidthDue {
		s.probing = nil
		s.out.Emit(effect.MeasureBandwidth{})
		return true
	}
	for peer := range s.peers.Others() {
		for _, w := range s.targets[peer.Node] {
			if now >= w.due && !s.working(peer) {
				s.probing = w
				s.out.Emit(effect.Probe{Peer: peer.Node, Addr: w.addr.String()})
				return true
			}
		}
	}
	return false
}

// follow keeps ways for the linked peers, and for no others.
func (s *Profiler) follow(link func(cluster.NodeID) string) {
	linked := 0
	for peer := range s.peers.Others() {
		linked++
		s.remap(peer, link(peer.Node))
	}
	if len(s.mapped) == linked {
		return
	}
	for _, node := range slices.Sorted(maps.Keys(s.mapped)) {
		if _, ok := s.peers.Linked(node); !ok {
			delete(s.mapped, node)
			delete(s.targets, node)
		}
	}
}

// remap brings a peer's ways into line with its addresses, keeping what is known of each.
func (s *Profiler) remap(peer *peers.Peer, link string) {
	from := source{peer.Boot, peer.Status.Version, link}
	if s.mapped[peer.Node] == from || link == "" {
		return
	}
	before, targets := s.Fastest(peer.Node), []*target(nil)
	for _, addr := range addresses(peer.Status.Profile, link) {
		known := s.targets[peer.Node]
		if i := slices.IndexFunc(known, func(w *target) bool { return w.peer == peer.Member && w.addr == addr }); i >= 0 {
			targets = append(targets, known[i])
		} else {
			targets = append(targets, &target{peer: peer.Member, addr: addr})
		}
	}
	s.mapped[peer.Node], s.targets[peer.Node] = from, targets
	if s.Fastest(peer.Node) != before {
		s.out.StatusChanged(outbox.AtOnce)
	}
}

// addresses lists where a peer's mesh may be reached over IPv4, which is all that MLX's ring speaks.
func addresses(profile cluster.Profile, link string) (all []netip.AddrPort) {
	linked, err := netip.ParseAddrPort(link)
	if err != nil {
		return nil
	}
	if linked.Addr().Is4() {
		all = append(all, linked)
	}
	for _, i := range profile.Interfaces {
		// Nothing beats loopback, and its addresses mean the same to both only on one machine.
		ip, err := netip.ParseAddr(i.IP)
		if err == nil && ip.Is4() && !ip.IsLoopback() && !linked.Addr().IsLoopback() && ip != linked.Addr() && len(all) < maxAddresses {
			all = append(all, netip.AddrPortFrom(ip, linked.Port()))
		}
	}
	return all
}

// BandwidthMeasured takes in the node's memory bandwidth.
func (s *Profiler) BandwidthMeasured(now mono.Time, in input.BandwidthMeasured) {
	s.measuring, s.bandwidthDue = false, now.Add(freshFor)
	if in.BytesPerSecond <= 0 || s.disturbed {
		s.bandwidthDue = now.Add(retryAfter)
	}
	if in.BytesPerSecond > 0 && (s.bandwidth == 0 || !s.disturbed) && differ(in.BytesPerSecond, s.bandwidth) {
		// Other programs can only slow a measurement down, so one low figure counts for less.
		s.bandwidth = max(in.BytesPerSecond, (in.BytesPerSecond+s.bandwidth)/2)
		s.out.StatusChanged(outbox.AtOnce)
	}
}

// Probed takes in what was found at the address being probed.
func (s *Profiler) Probed(now mono.Time, in input.Probed) {
	w := s.probing
	before := s.Fastest(w.peer.Node)
	s.measuring, w.due = false, now.Add(freshFor)
	if in.BytesPerSecond <= 0 || s.disturbed {
		w.due = now.Add(retryAfter)
	}
	path := &cluster.Path{IP: w.addr.Addr().String(), Latency: in.Latency, BytesPerSecond: in.BytesPerSecond}
	if in.BytesPerSecond <= 0 {
		w.path = nil
	} else if w.path == nil || (!s.disturbed && differ(path.Time(typicalHop), w.path.Time(typicalHop))) {
		w.path = path
	}
	s.changed = s.changed || s.Fastest(w.peer.Node) != before
}

// differ passes over the noise between two measurements of the same thing.
func differ[T ~int64](is, was T) bool { return max(is-was, was-is) > was/8 }

// Bandwidth returns the bytes a second that the node's device reads, or zero.
func (s *Profiler) Bandwidth() int64 { return s.bandwidth }

// Fastest returns the best way to a peer, or nil if none has answered.
func (s *Profiler) Fastest(peer cluster.NodeID) (best *cluster.Path) {
	for _, w := range s.targets[peer] {
		if w.path != nil && (best == nil || w.path.Time(typicalHop) < best.Time(typicalHop)) {
			best = w.path
		}
	}
	return best
}
