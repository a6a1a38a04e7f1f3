// Package core makes every decision of an exo node, and does nothing else.
//
// A [Node] is a state machine: inputs go in, effects come out. It has no goroutine, clock, I/O or
// randomness, and no outcome depends on map order or on floating point. So the simulator runs the
// very code that production does, and the same inputs always give the same effects.
package core

import (
	"slices"
	"time"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/access"
	"exo/core/internal/chronicle"
	"exo/core/internal/command"
	"exo/core/internal/dispatch"
	"exo/core/internal/election"
	"exo/core/internal/idle"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/internal/replication"
	"exo/core/internal/survey"
	"exo/core/internal/transfer"
	"exo/core/internal/worker"
	"exo/core/mono"
	"exo/core/wire"
)

const (
	// A node woken more than lateLimit late was itself paused, and blames nobody for the silence.
	lateLimit = 2 * time.Second
	// drainLimit is how long a node that is shutting down gives the requests that depend on it.
	drainLimit = 4 * time.Second
)

// Config is what a node knows when it starts.
type Config struct {
	Self wire.Member
	// Entropy is random, new at each start, and known to no other process.
	Entropy string
	// ClusterKey is a fingerprint of the node's cluster key, if it has one. Without one, Open lets in
	// the nodes of the local network that are open too.
	ClusterKey string
	Open       bool
	// ForceMaster wins the election against every node without it.
	ForceMaster bool
	Profile     wire.Profile
	Memory      wire.Memory
	// KeepAlive applies to the requests that this node accepts, unless they have their own.
	KeepAlive time.Duration
	// Snapshot and Entries are what the event log held.
	Snapshot wire.State
	Entries  []wire.Entry
}

// A Node is not safe for concurrent use.
//
// Its parts do not react to events. An input updates the facts, and then a review lets each part
// compare what is with what should be. That is why no lost, repeated or reordered message can leave
// the node waiting for ever. Tokens skip the review.
type Node struct {
	out       *outbox.Outbox
	peers     *peers.Table
	mesh      *peers.Mesh
	gate      *access.Gate
	election  *election.Election
	replica   *replication.Replica
	commands  *command.Client
	worker    *worker.Worker
	files     *transfer.Transfers
	orders    *transfer.Orders
	host      *dispatch.Host
	owner     *dispatch.Owner
	delegates *dispatch.Delegates
	survey    *survey.Survey
	master    *master // nil unless the node leads

	profile   wire.Profile
	idle      idle.Spells
	chronicle chronicle.Chronicle

	stale    bool // the facts have changed since the last review
	nextBeat mono.Time
	beats    int
	// announced is the heartbeat as peers last had it, and readingsAtBeat the version of the
	// reading at each of the last two beats.
	announced      wire.Heartbeat
	readingsAtBeat [2]uint64
	// session is the one that the node has acted on being in.
	session wire.SessionID
	// outOfTouch is set from a start or a sleep until the node is in a session again.
	outOfTouch bool
	exitBy     mono.Time
	exited     bool
}

// New returns a node that wants waking at once.
func New(now mono.Time, config Config) *Node {
	out := outbox.New(config.Self)
	table := peers.NewTable(config.Self, out)
	table.Self.Heartbeat = wire.Heartbeat{Memory: config.Memory, Standing: wire.Standing{Forced: config.ForceMaster}}
	host, files := dispatch.NewHost(table, out), transfer.New(table, out)
	owner := dispatch.NewOwner(config.KeepAlive, table, out)
	mesh, replica := peers.NewMesh(table), replication.NewReplica(config.Snapshot, config.Entries, out)
	self := wire.NodeRecord{Node: config.Self.Node, Name: config.Profile.Name, ClusterKey: config.ClusterKey, Open: config.Open}
	return &Node{
		out:        out,
		peers:      table,
		mesh:       mesh,
		gate:       access.New(self, replica, mesh, table, out),
		election:   election.New(now, table, out),
		replica:    replica,
		commands:   command.NewClient(out),
		worker:     worker.New(config.Entropy, config.Open, host, files, table, out),
		files:      files,
		orders:     transfer.NewOrders(table, out),
		host:       host,
		owner:      owner,
		delegates:  dispatch.NewDelegates(owner, host, table, out),
		survey:     survey.New(table, out),
		profile:    config.Profile,
		nextBeat:   now,
		outOfTouch: true,
		exitBy:     mono.Never,
	}
}

// NextWake returns when the node next needs a step, even if nothing has happened.
func (n *Node) NextWake() mono.Time {
	if n.exited {
		return mono.Never
	}
	return min(n.nextBeat, n.out.Wake())
}

// Verdict says whether a node that shows some credentials may link. It changes nothing.
func (n *Node) Verdict(node wire.NodeID, shown wire.Credentials) wire.Verdict {
	return n.gate.Verdict(node, shown)
}

// Step takes in one input and returns what is to be done. Now must never go back.
// After [effect.Exit] it does nothing.
func (n *Node) Step(now mono.Time, in input.Input) []effect.Effect {
	if n.exited {
		return nil
	}
	if late := now.Sub(n.NextWake()); late >= 0 {
		n.stale = true
		if late > lateLimit {
			n.overslept(now, late)
		}
	}
	n.take(now, in)
	for !n.exited {
		local := n.out.TakeLocal()
		for _, message := range local {
			n.receive(now, n.peers.Self, message)
		}
		if len(local) > 0 {
			continue
		}
		if !n.stale {
			break
		}
		n.review(now)
	}
	return n.out.TakeEffects()
}

// review lets every part act on the facts, each after those that it depends on.
func (n *Node) review(now mono.Time) {
	n.stale = false
	n.out.ForgetDeadlines()
	beat := now >= n.nextBeat

	n.peers.Expire(now)
	n.gate.Review(now, beat)
	n.election.Review(now)
	n.enterSession(now)
	n.replica.Watch(now)
	n.updateHeartbeat()
	n.idle = n.idle.Update(now, n.replica.State, n.peers)
	if n.master != nil {
		n.master.review(now, n.idle)
	}
	n.replica.Flush(now)
	n.host.Review(now, n.replica.State)
	n.worker.Review(now, n.replica.State)
	n.files.Review(now, n.replica.State, n.worker.Uses)
	n.orders.Review(now, beat)
	n.survey.Review(now, n.mesh.Addr, n.owner.Len() > 0)
	if n.publishReading(beat) {
		n.stale = true // The master and the owner read this node's runners as they do any other's.
	}
	n.owner.Review(now, n.replica.State, n.settled() && n.files.HasScanned())
	n.delegates.Review(now, n.replica.State, n.worker.Helped)
	if !slices.Equal(n.owner.Demands(), n.peers.Self.Reading.Demands) {
		n.out.Announce(outbox.AtOnce)
		n.stale = true
	}
	n.commands.Review(now, n.joined(), beat)
	if n.settled() {
		n.chronicle.Review(now, n.replica.State, n.peers)
	}
	n.announceHeartbeat(beat)
	if beat {
		n.beat(now)
	}

	if n.exitBy != mono.Never && (n.out.Due(now, n.exitBy) || (n.owner.Len() == 0 && !n.worker.Busy())) {
		n.exit()
	}
}

func (n *Node) overslept(now mono.Time, late time.Duration) {
	n.out.Note(effect.NoteOverslept, "this node was paused for %s", late.Round(time.Second))
	n.peers.Excuse(now)
	n.worker.Excuse(now)
	n.host.Excuse(now)
	n.owner.Excuse(now)
	n.delegates.Excuse(now)
	// By now its peers have gone on without it, and it must not speak for a session that is over.
	if late+peers.BeatInterval >= peers.SilenceLimit {
		n.outOfTouch = true
		n.election.Restart(now)
		n.enterSession(now)
		n.updateHeartbeat()
	}
}

func (n *Node) exit() {
	n.exited = true
	n.commands.Close()
	n.gate.Close()
	n.owner.Close()
	n.out.Send(&wire.Goodbye{}, n.mesh.Connected()...)
	n.worker.Close()
	n.files.Close()
	n.orders.Close()
	n.out.Emit(effect.Exit{})
}
