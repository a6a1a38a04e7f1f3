package replication

import (
	"fmt"
	"math"
	"slices"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/internal/reducer"
	"exo/core/mono"
	"exo/core/wire"
)

// A Log is the master's side of a session: it orders entries and decides who is a member.
type Log struct {
	out     *outbox.Outbox
	peers   *peers.Table
	replica *Replica

	unsent      []cluster.Entry
	joining     []cluster.NodeID // those that are due a snapshot
	expectUntil mono.Time
}

// Lead starts the session that the node has elected itself for, from the replica's records and instances.
//
// It expects every node that may know a later record: the linked peers and, with awaitFormer, the former
// members too. That is for a start or a resume. After a failover, silent members have timed out already.
func Lead(now mono.Time, awaitFormer bool, replica *Replica, table *peers.Table, out *outbox.Outbox) *Log {
	former := replica.State
	replica.replace(cluster.State{
		Session:       table.Self.Heartbeat.Election.Session,
		Records:       former.Records,
		Instances:     former.Instances,
		CustomCards:   former.CustomCards,
		InstanceLinks: former.InstanceLinks,
		Aliases:       former.Aliases,
	})
	log := &Log{out: out, peers: table, replica: replica}
	log.Append(cluster.Entry{Joined: &cluster.Member{Node: table.Self.Node, Boot: table.Self.Boot}})
	for peer := range table.Others() {
		log.Expect(now, peer.Node)
	}
	if awaitFormer {
		for _, member := range former.Members {
			log.Expect(now, member.Node)
		}
		for _, node := range former.Expected {
			log.Expect(now, node)
		}
	}
	return log
}

// State returns the state after every entry so far.
func (l *Log) State() cluster.State { return l.replica.State }

// Append gives an entry the next index and applies it.
func (l *Log) Append(entry cluster.Entry) {
	entry.Index = l.replica.State.Index + 1
	l.replica.apply(entry)
	l.unsent = append(l.unsent, entry)
}

// Expect holds commands back until the node has joined, or the silence limit has passed.
func (l *Log) Expect(now mono.Time, node cluster.NodeID) {
	if _, member := l.State().Member(node); !member && !slices.Contains(l.State().Expected, node) {
		l.Append(cluster.Entry{Expected: node})
		l.expectUntil = now.Add(peers.SilenceLimit)
	}
}

// Admit answers a join, and reports whether it made a new member.
func (l *Log) Admit(peer *peers.Peer, join *wire.Join) bool {
	if !l.follows(peer.Member) {
		return false
	}
	for _, record := range reducer.Missing(l.State(), join.Records) {
		l.Append(cluster.Entry{Record: &record})
	}
	for _, card := range reducer.MissingCards(l.State(), join.CustomCards) {
		l.Append(cluster.Entry{CustomCard: &card})
	}
	for _, link := range reducer.MissingLinks(l.State(), join.InstanceLinks) {
		l.Append(cluster.Entry{InstanceLink: &link})
	}
	for _, alias := range reducer.MissingAliases(l.State(), join.Aliases) {
		l.Append(cluster.Entry{Alias: &alias})
	}
	l.joining = append(l.joining, peer.Node)
	if member, _ := l.State().Member(peer.Node); member == peer.Member {
		return false
	}
	l.Append(cluster.Entry{Joined: &cluster.Member{Node: peer.Node, Boot: peer.Boot}})
	l.out.Eventf(effect.EventMembership, "node %s joined, making %d", peer.Node.Short(), len(l.State().Members))
	return true
}

func (l *Log) follows(m cluster.Member) bool {
	peer, ok := l.peers.Alive(m)
	return ok && peer.Heartbeat.Election.Session == l.State().Session
}

// Prune removes the members that no longer follow, and gives up on those expected for too long.
func (l *Log) Prune(now mono.Time) {
	for _, member := range l.State().Members {
		if l.follows(member) {
			continue
		}
		l.Append(cluster.Entry{Left: member.Node})
		l.out.Eventf(effect.EventMembership, "node %s left, leaving %d", member.Node.Short(), len(l.State().Members))
	}
	if expected := l.State().Expected; len(expected) > 0 && l.out.Due(now, l.expectUntil) {
		for _, node := range expected {
			l.Append(cluster.Entry{Left: node})
			l.out.Eventf(effect.EventMembership, "going on without node %s", node.Short())
		}
	}
}

// Committed returns the index up to which the log is stored by every member that can write its
// disk, and by one member at least.
func (l *Log) Committed() uint64 {
	byAll, byOne := uint64(math.MaxUint64), uint64(0)
	for _, member := range l.State().Members {
		if !l.follows(member) {
			return 0
		}
		peer, _ := l.peers.Alive(member)
		byOne = max(byOne, peer.Heartbeat.Stored)
		if peer.Heartbeat.DiskError == "" {
			byAll = min(byAll, peer.Heartbeat.Stored)
		}
	}
	return min(byAll, byOne)
}

// Unwritable reports whether no member can write its disk.
func (l *Log) Unwritable() bool {
	for peer := range l.peers.Members(l.State()) {
		if peer.Heartbeat.DiskError == "" {
			return false
		}
	}
	return true
}

// Unstored returns why the master's disk lacks some of the records, or nil if it has them all.
func (l *Log) Unstored() *cluster.StatusError {
	if l.replica.RecordsStored() {
		return nil
	}
	return &cluster.StatusError{Code: cluster.NotStored, Reason: fmt.Sprintf(
		"no node can write its event log, so changes take effect but a restart would undo them; "+
			"they are stored once a disk has free space or is repaired (on node %s: %s)", l.peers.Self.Node.Short(), l.replica.DiskError())}
}

// Flush sends the new entries to the members, and the whole state to those who asked.
func (l *Log) Flush() {
	if len(l.unsent) > 0 {
		var followers []cluster.NodeID
		for _, member := range l.State().Members {
			if member != l.peers.Self.Member && !slices.Contains(l.joining, member.Node) {
				followers = append(followers, member.Node)
			}
		}
		l.out.Send(&wire.Append{Session: l.State().Session, Entries: l.unsent}, followers...)
	}
	if len(l.joining) > 0 {
		l.out.Send(&wire.Snapshot{State: l.State()}, l.joining...)
	}
	l.unsent, l.joining = nil, nil
}
