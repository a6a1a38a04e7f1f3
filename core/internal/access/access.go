// Package access decides which nodes may connect and which API keys are valid.
//
// A node is a member if a chain of invitations, shared computers and shared cluster keys leads to it from
// this one. The records only grow, so both sides of a partition may add to them, and a removal or a
// revocation always wins the merge.
package access

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/internal/replication"
	"exo/core/mono"
	"exo/core/wire"
)

// redialEvery spaces the dials to an inviter that discovery does not find.
const redialEvery = 2 * time.Second

// A Gate is one node's view of who belongs.
type Gate struct {
	out     *outbox.Outbox
	peers   *peers.Table
	mesh    *peers.Mesh
	replica *replication.Replica

	self cluster.NodeRecord // this node's settings at start
	// These follow from the records in the replica.
	digest  uint64
	grounds map[cluster.NodeID]Ground
	members []Member
	keys    []cluster.APIKey

	shown      map[cluster.NodeID]cluster.Credentials // the credentials of each connected node
	invitation *invitation
	calls      []call
	inFlight   []cluster.KeyUse
	redialAt   mono.Time
}

// New returns the gate of a node that has just started with the settings in self.
func New(self cluster.NodeRecord, replica *replication.Replica, mesh *peers.Mesh, table *peers.Table, out *outbox.Outbox) *Gate {
	g := &Gate{out: out, peers: table, mesh: mesh, replica: replica, self: self, shown: map[cluster.NodeID]cluster.Credentials{}}
	out.Admits = g.Admits
	// A new identity starts with no records, or its next cluster would inherit the old one's removals.
	if _, known := g.records().Node(self.Node); !known {
		replica.SetAccess(cluster.Access{})
	}
	g.add(cluster.Access{})
	return g
}

func (g *Gate) records() cluster.Access { return g.replica.State.Access }

// Digest returns a hash of the records, for heartbeats.
func (g *Gate) Digest() uint64 { return g.digest }

// Members returns this node and all that it admits, in order of id.
func (g *Gate) Members() []Member { return g.members }

// Verdict says whether a node that shows some credentials may link.
func (g *Gate) Verdict(node cluster.NodeID, shown cluster.Credentials) cluster.Verdict {
	if record, _ := g.records().Node(node); record.Removed {
		return cluster.Removed
	}
	if g.grounds[node] != "" || shown.ClusterKey || g.isLocal(shown) || (shown.Open && g.self.Open) {
		return cluster.Admitted
	}
	return cluster.Stranger
}

func (g *Gate) isLocal(shown cluster.Credentials) bool { return shown.Local && g.self.ClusterKey == "" }

// Admits reports whether a node may be sent anything.
func (g *Gate) Admits(node cluster.NodeID) bool {
	_, connected := g.shown[node]
	return connected || g.grounds[node] != ""
}

// Connect accepts or closes a new connection, and reports whether it accepted it.
func (g *Gate) Connect(node cluster.NodeID, addr string, shown cluster.Credentials) bool {
	if g.Verdict(node, shown) != cluster.Admitted {
		g.shutOut(node)
		return false
	}
	g.shown[node] = shown
	g.mesh.Connect(node, addr)
	if !g.pairLocally() {
		g.out.Send(&wire.Access{Access: g.records()}, node)
	}
	return true
}

// Disconnect records the end of a connection.
func (g *Gate) Disconnect(node cluster.NodeID) {
	delete(g.shown, node)
	g.mesh.Disconnect(node)
}

func (g *Gate) shutOut(node cluster.NodeID) {
	g.Disconnect(node)
	g.peers.Remove(node)
	g.out.Emit(effect.Disconnect{Peer: node})
}

// pairLocally vouches for the nodes on this computer, so that the other members admit them too.
// It reports whether that changed the records.
func (g *Gate) pairLocally() bool {
	var pairings []cluster.Pairing
	for _, node := range g.mesh.Connected() {
		if g.grounds[node] == "" && g.isLocal(g.shown[node]) {
			pairings = append(pairings, cluster.Pairing{Inviter: min(node, g.self.Node), Joiner: max(node, g.self.Node), Local: true})
		}
	}
	return len(pairings) > 0 && g.write(cluster.Access{Pairings: pairings})
}

// Learn merges a member's records, and reports whether they had anything new.
func (g *Gate) Learn(records cluster.Access) bool {
	return records.Digest() != g.digest && g.add(records)
}

// write merges a local change, and broadcasts it at once.
func (g *Gate) write(records cluster.Access) bool {
	changed := g.add(records)
	if changed {
		g.out.Send(&wire.Access{Access: g.records()}, g.mesh.Connected()...)
	}
	return changed
}

// add merges records in and acts on them. It reports whether they had anything new.
func (g *Gate) add(records cluster.Access) bool {
	records = g.withSelf(merge(g.records(), records))
	digest := records.Digest()
	if digest == g.digest {
		return false
	}
	g.digest = digest
	g.replica.SetAccess(records)

	former := g.members
	g.grounds, g.members = reach(records, g.self.Node, allGrounds...), nil
	for _, record := range records.Nodes {
		if ground := g.grounds[record.Node]; ground != "" {
			g.members = append(g.members, Member{record, ground})
		}
	}
	for _, node := range g.mesh.Connected() {
		if g.Verdict(node, g.shown[node]) != cluster.Admitted {
			g.shutOut(node)
		}
	}
	for _, member := range former {
		if !g.Admits(member.Node) {
			g.out.Eventf(effect.EventAccess, "node %s is no longer a member", member.Node.Short())
			g.shutOut(member.Node) // It may still have a connection for copying files.
		}
	}
	g.publishKeys()
	return true
}

// withSelf makes sure that the records describe this node as it is now.
func (g *Gate) withSelf(records cluster.Access) cluster.Access {
	held, _ := records.Node(g.self.Node)
	own := g.self
	if own.Version, own.Removed = held.Version, held.Removed; own == held && own.Version > 0 {
		return records
	}
	own.Version++
	return merge(records, cluster.Access{Nodes: []cluster.NodeRecord{own}})
}

// Reconcile answers the calls that are done. On a beat it also resends the records to peers whose digest
// differs.
func (g *Gate) Reconcile(now mono.Time, beat bool) {
	g.pairLocally()
	g.answerCalls(now)
	if !beat {
		return
	}
	var behind []cluster.NodeID
	for peer := range g.peers.Others() {
		if peer.Heartbeat.Access != g.digest {
			behind = append(behind, peer.Node)
		}
	}
	g.out.Send(&wire.Access{Access: g.records()}, behind...)
	if now >= g.redialAt {
		g.redialAt = now.Add(redialEvery)
		g.redial()
	}
}

// redial reconnects to inviters that were given by address, since discovery may not find them after a
// restart.
func (g *Gate) redial() {
	for _, p := range g.records().Pairings {
		if p.Joiner == g.self.Node && p.Addr != "" && g.grounds[p.Inviter] != "" && !slices.Contains(g.mesh.Connected(), p.Inviter) {
			g.out.Emit(effect.Dial{Peer: p.Inviter, Addr: p.Addr})
		}
	}
}
