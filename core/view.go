package core

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/internal/idle"
	"exo/core/mono"
)

// A View is a snapshot of what a node knows. It shares the node's immutable values, so any goroutine
// may read it, and none may change it.
type View struct {
	Self cluster.NodeID
	// Settled is false during an election, and while former members are awaited.
	Settled bool
	State   cluster.State
	// Nodes are this node, first, and those linked to it, whether members or not.
	Nodes []NodeView
	// Admitted are this node and all that belong to its cluster, running or not, in order of id.
	Admitted []Admission
	// Keys are the API keys that are valid.
	Keys []cluster.APIKey
	// Requests is how many this node owns.
	Requests int
	// Log is the recent log, which ends at State.
	Log cluster.Log
	// Library is that of the node's [Config].
	Library cluster.Library

	now       mono.Time
	idle      idle.Periods
	incidents []Incident
}

// A NodeView is the latest heartbeat and status of one node.
type NodeView struct {
	cluster.Member
	// Master is the node that it follows; empty during an election.
	Master  cluster.NodeID
	Memory  cluster.Memory
	Usage   *cluster.Usage
	Status  cluster.NodeStatus
	Silence time.Duration
	// Leaving says that the node is shutting down.
	Leaving bool
	// DiskError says why the node cannot write its event log, if it cannot.
	DiskError string
}

// View returns what the node knows now.
func (n *Node) View(now mono.Time) View {
	self := n.peers.Self
	view := View{
		Self: self.Node, Settled: n.settled(), State: n.replica.State, Requests: n.owner.Accepted(),
		Admitted: n.gate.Members(), Keys: n.gate.Keys(),
		Log: n.replica.Retained, Library: n.library, now: now, idle: n.idle, incidents: n.incidents.Incidents(),
	}
	// The published status lags by up to a beat, which would show in progress bars.
	own := self.Status
	own.Profile, own.Runners = n.profile, n.worker.Reports()
	n.files.Describe(&own)
	view.Nodes = append(view.Nodes, NodeView{self.Member, n.session.Master, self.Heartbeat.Memory, self.Heartbeat.Usage, own, 0, self.Heartbeat.Leaving, self.Heartbeat.DiskError})
	for peer := range n.peers.Others() {
		beat := peer.Heartbeat
		view.Nodes = append(view.Nodes, NodeView{peer.Member, beat.Election.Session.Master, beat.Memory, beat.Usage, peer.Status, now.Sub(peer.HeardAt), beat.Leaving, beat.DiskError})
	}
	return view
}

// Members returns the nodes that belong to this node's session, and always the node itself.
func (v View) Members() []NodeView {
	var members []NodeView
	for _, node := range v.Nodes {
		if _, ok := v.State.Member(node.Node); ok || node.Node == v.Self {
			members = append(members, node)
		}
	}
	return members
}

// NodeName is [cluster.NodeName] for any node that this one knows or has known.
func (v View) NodeName(id cluster.NodeID) string {
	var records []cluster.NodeRecord
	for _, node := range v.Members() {
		records = append(records, cluster.NodeRecord{Node: node.Node, Name: node.Status.Profile.Name})
	}
	for _, member := range v.Admitted {
		records = append(records, member.NodeRecord)
	}
	records = append(records, v.State.Access.Nodes...)
	for _, incident := range v.incidents { // A removal may leave no other record of the name.
		records = append(records, cluster.NodeRecord{Node: incident.Node, Name: incident.Name, Removed: true})
	}
	if i := slices.IndexFunc(records, func(r cluster.NodeRecord) bool { return r.Node == id && r.Name != "" }); i >= 0 {
		return cluster.NodeName(id, records[i].Name, records)
	}
	return id.Short()
}

// Report returns what a rank's node last said about that rank.
func (v View) Report(a *cluster.Assignment, rank int) (cluster.RunnerReport, bool) {
	for _, node := range v.Nodes {
		if node.Member == a.Shards[rank].Member {
			return node.Status.Runner(a.Generation)
		}
	}
	return cluster.RunnerReport{}, false
}

// Condition sums up an instance. Its values appear in the API and as metric labels.
type Condition string

// The conditions of an instance.
const (
	Waiting  Condition = "waiting"
	Starting Condition = "starting"
	Ready    Condition = "ready"
	Parked   Condition = "parked"
)

// Condition returns how the spec with the given id is being served.
func (v View) Condition(id cluster.InstanceID) Condition {
	instance, _ := v.State.Instance(id)
	switch {
	case instance.Parked:
		return Parked
	case instance.Assignment == nil:
		return Waiting
	}
	for rank := range instance.Assignment.Shards {
		if report, _ := v.Report(instance.Assignment, rank); !report.Phase.Ready() {
			return Starting
		}
	}
	return Ready
}

// StoredCard is [cluster.State.StoredCard] for the members' inventories, this node's first.
func (v View) StoredCard(model cluster.ModelID) (cluster.Card, bool) {
	return v.State.StoredCard(v.inventories(), model)
}

// Models returns the complete copies on the members' disks, this node's first, and then the models that
// only their partial copies add up to. Vision towers are left out.
func (v View) Models() (models []cluster.LocalModel) {
	inventories := v.inventories()
	for _, inventory := range inventories {
		models = append(models, inventory.Models...)
	}
	for _, inventory := range inventories {
		for _, part := range inventory.Partial {
			if slices.ContainsFunc(models, func(m cluster.LocalModel) bool { return m.Card.Model == part.Card.Model }) {
				continue
			}
			if spread, ok := cluster.FindModel(inventories, part.Card.Model); ok {
				models = append(models, spread)
			}
		}
	}
	return slices.DeleteFunc(models, func(m cluster.LocalModel) bool { return m.Card.Kind == cluster.VisionTower })
}

func (v View) inventories() (inventories []cluster.Inventory) {
	for _, node := range v.Members() {
		inventories = append(inventories, node.Status.Inventory)
	}
	return inventories
}

// Addr returns the "ip:port" at which this node reaches a peer's mesh fastest.
func (v View) Addr(peer cluster.NodeID) (string, bool) {
	for _, link := range v.Nodes[0].Status.Links {
		if link.Peer == peer {
			return link.FastestAddr(), true
		}
	}
	return "", false
}
