package world

import (
	"fmt"
	"time"

	"exo/core"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/mono"
	"exo/core/wire"
)

// GiB is a size of memory.
const GiB = 1 << 30

// A Node is a machine, and the exo process on it if one runs.
// Its exported fields take effect when it next starts.
type Node struct {
	Name        string
	Memory      int64
	NoWorker    bool
	ForceMaster bool
	// Draws lets it hold image models.
	Draws bool
	// Disaggregation lets its instances take part in links.
	Disaggregation bool
	// Blind nodes are of a release that reads no images.
	Blind     bool
	KeepAlive time.Duration
	// DriftPPM is how fast its clock runs, in parts per million too fast.
	DriftPPM int64
	// Undiscoverable nodes connect only to those that they are introduced to, or told of by peers.
	Undiscoverable bool
	// Pace and FailLoads apply at once. FailLoads is the error that its runners raise when loading.
	Pace      Pace
	FailLoads string
	Wiring
	Library

	world *World
	id    wire.NodeID
	addr  string
	links map[*Node]*link
	disk  disk
	rdma  []wire.RDMAPort

	process *process // nil while the node is down
}

// A process is one run of exo. Whatever it had started is lost with it.
type process struct {
	*Node
	core      *core.Node
	startedAt time.Duration
	wakeAt    time.Duration // when the pending wake-up is due

	awake   bool
	leaving bool
	paused  bool
	backlog []func() // what happened while it was paused

	storing  bool
	fetches  map[effect.FetchID]*fetch
	runners  []*Runner
	requests map[wire.RequestID]*Stream
	commands map[wire.CommandID]*Call // those that the core has taken in
	calls    []*Call
}

// Add returns a new machine with 16 GiB, on which exo has yet to start. Later names, in the order
// of the alphabet, have higher ids.
func (w *World) Add(name string) *Node {
	n := &Node{
		Name: name, Memory: 16 * GiB, KeepAlive: 5 * time.Minute, Pace: usualPace, world: w,
		id: wire.NodeID(name), addr: fmt.Sprintf("10.0.0.%d:52414", len(w.nodes)+1),
		links: map[*Node]*link{},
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
func (n *Node) ID() wire.NodeID { return n.id }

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
	p := &process{
		Node: n, startedAt: w.now, wakeAt: -1,
		fetches: map[effect.FetchID]*fetch{}, requests: map[wire.RequestID]*Stream{}, commands: map[wire.CommandID]*Call{},
	}
	config := core.Config{
		Self:        wire.Member{Node: n.id, Boot: wire.BootID(w.random.Uint64() | 1)},
		ForceMaster: n.ForceMaster,
		KeepAlive:   n.KeepAlive,
		Profile:     n.profile(),
		Memory:      wire.Memory{Total: n.Memory, Available: n.Memory},
	}
	config.Snapshot, config.Entries = n.readLog()
	p.core, n.process = core.New(p.clock(), config), p
	p.scan()
	p.discover()
}

func (n *Node) profile() wire.Profile {
	profile := wire.Profile{Name: n.Name, Backend: wire.CPU, RunnerPorts: wire.PortRange{First: 52416, Last: 52479}, RDMA: n.rdma}
	profile.Interfaces = n.Interfaces
	if !n.Blind {
		profile.Features = append(profile.Features, wire.ReadsImages)
	}
	if n.Disaggregation {
		profile.Features = append(profile.Features, wire.SharesPrefill)
	}
	if n.Draws {
		profile.Features = append(profile.Features, wire.DrawsImages)
	}
	if n.NoWorker {
		profile.Backend = ""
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

func (p *process) alive() bool { return p.process == p }

func (p *process) clock() mono.Time {
	elapsed := p.world.now - p.startedAt
	return mono.Time(elapsed + elapsed/1e6*time.Duration(p.DriftPPM))
}

// after has something happen to the process later: never if it has ended, late if it is paused.
func (p *process) after(d time.Duration, do func(*process)) {
	p.world.After(d, func() { p.suffer(do) })
}

func (p *process) suffer(do func(*process)) {
	switch {
	case !p.alive():
	case p.paused:
		p.backlog = append(p.backlog, func() { p.suffer(do) })
	default:
		do(p)
	}
}

func (p *process) feed(d time.Duration, in input.Input) {
	p.after(d, func(p *process) { p.step(in) })
}

// Crowd has other programs take so much of the machine's memory.
func (n *Node) Crowd(bytes int64) {
	n.process.feed(0, input.Measured{Memory: wire.Memory{Total: n.Memory, Available: n.Memory - bytes}})
}

func (p *process) step(in input.Input) {
	for _, e := range p.core.Step(p.clock(), in) {
		p.perform(e)
	}
	if !p.alive() {
		return
	}
	// A wake-up that comes early does no harm, so a pending one is never taken back.
	w := p.world
	wait := max(p.core.NextWake().Sub(p.clock()), 0)
	if at := w.now + wait; p.wakeAt < 0 || at < p.wakeAt {
		p.wakeAt = at
		p.after(wait, func(p *process) {
			if p.wakeAt == at {
				p.wakeAt = -1
				p.step(input.Wake{})
			}
		})
	}
}

func (p *process) perform(e effect.Effect) {
	switch e := e.(type) {
	case effect.Send:
		p.send(e)
	case effect.Dial:
		p.dial(e)
	case effect.Store:
		p.store(e)
	case effect.Fetch:
		p.fetch(e)
	case effect.Copy:
		p.copy(e)
	case effect.EndFetch:
		p.endFetch(e.Fetch)
	case effect.Delete:
		p.deleteFiles(e.Model)
	case effect.PrepareEngine:
		p.feed(10*time.Millisecond, input.EnginePrepared{Stack: e.Stack})
	case effect.StartRunner:
		p.startRunner(e)
	case effect.StopRunner:
		p.stopRunner(e.Runner)
	case effect.StartJob:
		p.runner(e.Runner).accept(e.Job)
	case effect.StopJob:
		p.runner(e.Runner).cancel(e)
	case effect.TakeBack:
		p.runner(e.Runner).takeBack(e)
	case effect.Budget:
		p.runner(e.Runner).Budget = e.Bytes
	case effect.Gauge:
		p.gauge()
	case effect.Probe:
		p.probe(e)
	case effect.StayAwake:
		p.awake = e.On
	case effect.Answer:
		p.answer(e)
	case effect.Deliver:
		p.deliver(e.Output)
	case effect.Refuse:
		p.refuse(e)
	case effect.Note:
		p.world.notes = append(p.world.notes, Note{Note: e, At: p.world.now, Node: p.Node})
		p.world.tell(p.Name, "%s", e.Text)
	case effect.Exit:
		if len(p.requests)+len(p.commands)+len(p.Runners()) > 0 {
			p.world.broken("node %s exited leaving a request, a command or a runner behind", p.Name)
		}
		p.world.tell(p.Name, "EXITS")
		p.end()
	default:
		p.world.broken("the world has no case for %T", e)
	}
}

func (p *process) end() {
	p.process = nil
	for _, r := range p.runners {
		r.die()
	}
	for _, stream := range p.world.OpenStreams() {
		if stream.process == p {
			stream.end(Orphaned)
		}
	}
	for _, call := range p.calls {
		call.end(wire.Answer{Refusal: &wire.Refusal{Code: wire.TimedOut, Reason: "the node went down"}})
	}
	p.hangUp()
}
