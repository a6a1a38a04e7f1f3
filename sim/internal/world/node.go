package world

import (
	"fmt"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
)

// GiB is a size of memory.
const GiB = 1 << 30

// A Node is a machine, and the exo process on it if one runs.
// Its exported fields take effect when it next starts.
type Node struct {
	Name        string
	Memory      int64
	GPU         *GPU // nil if it has none
	NoWorker    bool
	ForceMaster bool
	// ClusterKey is the same on all machines at first. With none, a node needs an invitation, or Open.
	ClusterKey string
	Open       bool
	// Computer, unless it is empty, is shared by the nodes that have the same.
	Computer string
	// ImageModels lets it hold image models.
	ImageModels bool
	// Disaggregation lets its instances take part in links.
	Disaggregation bool
	KeepAlive      time.Duration
	// DriftPPM is how fast its clock runs, in parts per million too fast.
	DriftPPM int64
	// Undiscoverable nodes connect only to those that they are introduced to, or told of by peers.
	Undiscoverable bool
	// TakenPorts are runner ports that other programs have.
	TakenPorts []int
	// BehindNAT nodes can dial, and refuse all that they have not asked for.
	BehindNAT bool
	// RefusesToRelay is as if the node carried all the circuits that it may.
	RefusesToRelay bool
	// Pace and FailLoads apply at once. FailLoads is the error that its runners raise when loading.
	Pace      Pace
	FailLoads string
	Wiring
	Library

	world *World
	id    cluster.NodeID
	addr  string
	links map[*Node]*link
	disk  disk
	rdma  []cluster.RDMAPort
	// unplugged are its addresses that are out of service. refusing says that it runs on without exo.
	unplugged []string
	refusing  bool

	// expelledAt is when an operator of this node was told that another had been removed.
	expelledAt map[*Node]time.Duration

	process *process // nil while the node is down
}

// Add returns a new machine with 16 GiB, on which exo has yet to start. Later names, in the order
// of the alphabet, have higher ids.
func (w *World) Add(name string) *Node {
	n := &Node{
		Name: name, ClusterKey: "fleet", Memory: 16 * GiB, KeepAlive: 5 * time.Minute, Pace: usualPace, world: w,
		id: cluster.NodeID(name), addr: fmt.Sprintf("10.0.0.%d:52414", len(w.nodes)+1),
		links: map[*Node]*link{}, expelledAt: map[*Node]time.Duration{},
	}
	for _, other := range w.nodes {
		n.links[other], other.links[n] = &link{}, &link{}
	}
	w.nodes = append(w.nodes, n)
	w.byID[n.id] = n
	return n
}

// Nodes returns every machine, up or down.
func (w *World) Nodes() []*Node { return w.nodes }

// ID returns the node's id.
func (n *Node) ID() cluster.NodeID { return n.id }

// Up reports whether exo runs on the machine, paused or not.
func (n *Node) Up() bool { return n.process != nil }

// View returns what a node that is up knows.
func (n *Node) View() core.View { return n.process.core.View(n.process.clock()) }

// Start starts exo, unless it runs.
func (n *Node) Start() {
	if n.Up() {
		return
	}
	w := n.world
	w.tell(n.Name, "STARTS")
	n.refusing = false
	p := &process{
		Node: n, boot: cluster.BootID(w.random.Uint64() | 1), startedAt: w.now, wakeAt: -1, clusterKey: n.ClusterKey, open: n.Open,
		fetches: map[effect.FetchID]*fetch{}, requests: map[inference.RequestID]*Stream{}, commands: map[cluster.CommandID]*Call{},
	}
	config := core.Config{
		Entropy:     fmt.Sprint(n.Name, w.now),
		Self:        cluster.Member{Node: n.id, Boot: p.boot},
		ClusterKey:  n.ClusterKey,
		Open:        n.Open,
		ForceMaster: n.ForceMaster,
		KeepAlive:   n.KeepAlive,
		Profile:     n.profile(),
		Memory:      n.memory(0),
	}
	config.Snapshot, config.Entries = n.readLog()
	p.core, n.process = core.New(p.clock(), config), p
	p.scan()
	p.discover()
}

func (n *Node) profile() cluster.Profile {
	profile := cluster.Profile{Name: n.Name, Chip: n.Chip, RunnerPorts: cluster.PortRange{First: 52416, Last: 52479}, RDMA: n.rdma}
	profile.Interfaces, profile.TakenPorts = n.Interfaces, n.TakenPorts
	if n.Disaggregation {
		profile.Features = append(profile.Features, cluster.DisaggregationFeature)
	}
	if n.ImageModels {
		profile.Features = append(profile.Features, cluster.ImageGenerationFeature)
	}
	if !n.NoWorker {
		n.addEngines(&profile)
	}
	return profile
}

// Crash cuts the machine's power.
func (n *Node) Crash() {
	if n.Up() {
		n.world.tell(n.Name, "CRASHES")
		n.process.end()
	}
}

// Shutdown sends exo a SIGTERM.
func (n *Node) Shutdown() {
	if n.Up() {
		n.world.tell(n.Name, "IS ASKED TO STOP")
		n.process.leaving = true
		n.process.after(0, func(p *process) { p.step(input.Shutdown{}) })
	}
}

// Leaving reports whether a node that is up has been asked to stop.
func (n *Node) Leaving() bool { return n.process.leaving }

// Pause stops the whole machine for a while. Its clock runs on.
func (n *Node) Pause(d time.Duration) {
	p := n.process
	if p == nil || p.paused {
		return
	}
	n.world.tell(n.Name, "PAUSES for %s", d)
	p.paused = true
	n.world.After(d, func() {
		backlog := p.backlog
		p.paused, p.backlog = false, nil
		for _, happen := range backlog {
			happen()
		}
	})
}

// Crowd has other programs take so much of the machine's memory.
func (n *Node) Crowd(bytes int64) {
	n.process.feed(0, input.UsageSampled{Memory: n.memory(bytes)})
}

// RunOnBattery samples the power of a node that is to be drained while it is unplugged.
func (n *Node) RunOnBattery(on bool) { n.process.feed(0, input.PowerSampled{OnBattery: on}) }
