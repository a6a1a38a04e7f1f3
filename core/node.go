// Package core makes every decision of an exo node, and does nothing else.
//
// A [Node] is a state machine: inputs go in, effects come out. It has no goroutine, clock, I/O or
// randomness, and no outcome depends on map order or on floating point. So the simulator runs the
// very code that production does, and the same inputs always give the same effects.
package core

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/internal/access"
	"exo/core/internal/command"
	"exo/core/internal/dispatch"
	"exo/core/internal/election"
	"exo/core/internal/idle"
	"exo/core/internal/incidentlog"
	"exo/core/internal/outbox"
	"exo/core/internal/peers"
	"exo/core/internal/profiler"
	"exo/core/internal/query"
	"exo/core/internal/replication"
	"exo/core/internal/responses"
	"exo/core/internal/transfer"
	"exo/core/internal/worker"
	"exo/core/mono"
	"exo/core/wire"
)

const (
	// A node that is woken more than lateLimit late was itself paused, so it does not time out its peers.
	lateLimit = 2 * time.Second
)

// Config is what a node knows when it starts.
type Config struct {
	Self cluster.Member
	// Entropy is random, new at each start, and known to no other process.
	Entropy string
	// ClusterKey is a fingerprint of the node's cluster key, if it has one. Without one, Open lets in
	// the nodes of the local network that are open too.
	ClusterKey string
	Open       bool
	// ForceMaster wins the election against every node without it.
	ForceMaster bool
	Profile     cluster.Profile
	Memory      cluster.Memory
	// KeepAlive applies to the requests that this node accepts, unless they have their own.
	KeepAlive time.Duration
	// Library has the names that Ollama gives to models.
	Library cluster.Library
	// Snapshot and Entries are what the event log held.
	Snapshot cluster.State
	Entries  []cluster.Entry
}

// A Node is not safe for concurrent use.
//
// Its components are level-triggered, like Kubernetes controllers. An input only updates what is known, and
// then a reconcile lets each component compare actual with desired state. So no lost, repeated or reordered
// message can leave the node waiting for ever. Tokens take a fast path that skips the reconcile.
type Node struct {
	out          *outbox.Outbox
	peers        *peers.Table
	mesh         *peers.Mesh
	gate         *access.Gate
	election     *election.Election
	replica      *replication.Replica
	commands     *command.Client
	worker       *worker.Worker
	files        *transfer.Transfers
	nodeCommands *transfer.CommandClient
	host         *dispatch.Host
	owner        *dispatch.Owner
	prefills     *dispatch.RemotePrefills
	responses    *responses.Store
	queries      *query.Client
	queryServer  *query.Server
	profiler     *profiler.Profiler
	master       *master // nil unless the node leads

	profile   cluster.Profile
	library   cluster.Library
	idle      idle.Periods
	incidents incidentlog.Log

	stale    bool // an input has arrived since the last reconcile
	nextBeat mono.Time
	beats    int
	// announced is the last heartbeat that peers were sent, and statusAtBeat the status version at each of
	// the last two beats.
	announced    wire.Heartbeat
	statusAtBeat [2]uint64
	// session is the election's choice as of the last enterSession.
	session cluster.SessionID
	// rejoining is set from a start or a resume until the node is in a session again.
	rejoining bool
	departure departure
	exited    bool
}

// New returns a node that wants waking at once.
func New(now mono.Time, config Config) *Node {
	out := outbox.New(config.Self.Node)
	table := peers.NewTable(config.Self, out)
	table.Self.Heartbeat = wire.Heartbeat{Memory: config.Memory, Election: wire.ElectionState{Forced: config.ForceMaster}}
	files := transfer.New(table, out)
	host := dispatch.NewHost(files, table, out)
	owner := dispatch.NewOwner(config.KeepAlive, table, out)
	mesh, replica := peers.NewMesh(table), replication.NewReplica(config.Snapshot, config.Entries, out)
	self := cluster.NodeRecord{Node: config.Self.Node, Name: config.Profile.Name, ClusterKey: config.ClusterKey, Open: config.Open}
	return &Node{
		out:          out,
		peers:        table,
		mesh:         mesh,
		gate:         access.New(self, replica, mesh, table, out),
		election:     election.New(now, table, out),
		replica:      replica,
		commands:     command.NewClient(out),
		worker:       worker.New(config.Entropy, config.Open, host, files, table, out),
		files:        files,
		nodeCommands: transfer.NewCommandClient(table, out),
		host:         host,
		owner:        owner,
		prefills:     dispatch.NewRemotePrefills(owner, host, table, out),
		responses:    responses.New(owner, table, out),
		queries:      query.NewClient(table, out),
		queryServer:  query.NewServer(owner, out),
		library:      config.Library,
		profiler:     profiler.New(table, out),
		profile:      config.Profile,
		nextBeat:     now,
		rejoining:    true,
		departure:    departure{since: mono.Never},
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
func (n *Node) Verdict(node cluster.NodeID, shown cluster.Credentials) cluster.Verdict {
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
			n.resume(now, late)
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
		n.reconcile(now)
	}
	return n.out.TakeEffects()
}

// reconcile runs every component, each after those that it depends on.
func (n *Node) reconcile(now mono.Time) {
	n.stale = false
	n.out.ForgetDeadlines()
	beat := now >= n.nextBeat

	n.peers.Expire(now)
	n.mesh.Reconcile(now, beat)
	n.gate.Reconcile(now, beat)
	n.election.Reconcile(now)
	n.enterSession(now)
	n.replica.Watch(now)
	n.updateHeartbeat()
	n.idle = n.idle.Update(now, n.replica.State, n.peers)
	if n.master != nil {
		n.master.reconcile(now, n.idle)
	}
	n.replica.Flush(now)
	n.host.Reconcile(now, n.replica.State)
	n.worker.Reconcile(now, n.replica.State)
	n.files.Reconcile(now, n.replica.State, n.worker.Uses)
	n.nodeCommands.Reconcile(now, beat)
	n.queries.Reconcile(now, beat)
	n.profiler.Reconcile(now, n.mesh.Addr, n.owner.Len() > 0)
	if n.publishStatus(beat) {
		n.stale = true // The master and the owner learn of local runners from the status too.
	}
	n.owner.Reconcile(now, n.replica.State, n.settled() && n.files.HasScanned())
	n.prefills.Reconcile(now, n.replica.State, n.worker.PrefillProgressed)
	if n.responses.Reconcile(now, responses.Facts{State: n.replica.State, Settled: n.settled(), Rejoining: n.rejoining, Keys: n.gate.Keys(), Beat: beat}) {
		n.stale = true
	}
	if !slices.Equal(n.owner.LoadRequests(), n.peers.Self.Status.LoadRequests) {
		n.out.StatusChanged(outbox.AtOnce)
		n.stale = true
	}
	n.commands.Reconcile(now, n.joined(), beat)
	if n.settled() {
		n.incidents.Reconcile(now, n.replica.State, n.peers)
	}
	n.announceHeartbeat(beat)
	if beat {
		n.beat(now)
	}

	if n.mayExit(now) {
		n.exit()
	}
}

func (n *Node) resume(now mono.Time, late time.Duration) {
	n.out.Eventf(effect.EventPaused, "this node was paused for %s", late.Round(time.Second))
	n.peers.ResetTimers(now)
	n.worker.ResetTimers(now)
	n.host.ResetTimers(now)
	n.owner.ResetTimers(now)
	n.prefills.ResetTimers(now)
	n.responses.ResetTimers(now)
	// Its peers have timed it out by now, so its session is over.
	if late+peers.BeatInterval >= peers.SilenceLimit {
		n.rejoining = true
		n.election.Restart(now)
		n.enterSession(now)
		n.updateHeartbeat()
	}
}
