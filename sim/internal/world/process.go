package world

import (
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
	"exo/core/mono"
)

// A process is one run of exo. Whatever it had started is lost with it.
type process struct {
	*Node
	core      *core.Node
	boot      cluster.BootID
	startedAt time.Duration
	wakeAt    time.Duration // when the pending wake-up is due

	clusterKey string
	open       bool
	keys       []cluster.APIKey

	awake   bool
	leaving bool
	paused  bool
	backlog []func() // what happened while it was paused

	storing  bool
	fetches  map[effect.FetchID]*fetch
	runners  []*Runner
	requests map[inference.RequestID]*Stream
	readers  []*Reader
	commands map[cluster.CommandID]*Call // those that the core has taken in
	calls    []*Call
}

func (p *process) alive() bool { return p.process == p }

func (p *process) clock() mono.Time {
	elapsed := p.world.now - p.startedAt
	return mono.Time(elapsed + elapsed/1e6*time.Duration(p.DriftPPM))
}

// after has something happen to the process later: never if it has ended, late if it is paused.
func (p *process) after(d time.Duration, do func(*process)) {
	p.world.schedule(d, &timer{process: p, onProcess: do})
}

func (p *process) run(do func(*process)) {
	switch {
	case !p.alive():
	case p.paused:
		p.backlog = append(p.backlog, func() { p.run(do) })
	default:
		do(p)
	}
}

func (p *process) feed(d time.Duration, in input.Input) {
	p.after(d, func(p *process) { p.step(in) })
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
	case effect.Ping:
		p.ping(e)
	case effect.Route:
		p.runner(e.Runner).setRoute(e)
	case effect.Disconnect:
		p.world.disconnect(p.Node, p.world.byID[e.Peer])
		p.world.disconnect(p.world.byID[e.Peer], p.Node)
	case effect.SetKeys:
		p.keys = e.Keys
	case effect.Store:
		p.store(e)
	case effect.Fetch:
		p.fetch(e)
	case effect.Copy:
		p.copy(e)
	case effect.Preflight:
		p.feed(p.Pace.Preflight, input.Preflighted{Fetch: e.Fetch, Problem: p.PreflightProblem})
	case effect.EndFetch:
		p.endFetch(e.Fetch)
	case effect.Verify:
		p.verify(e)
	case effect.Delete:
		p.deleteFiles(e.Model)
	case effect.PrepareEngine:
		p.prepareEngine(e)
	case effect.StartRunner:
		p.startRunner(e)
	case effect.StopRunner:
		p.stopRunner(e.Runner)
	case effect.DetachRunner:
		p.runner(e.Runner).detach()
	case effect.RestartRunner:
		p.runner(e.Runner).restart(e.StartRunner)
	case effect.Migrate:
		p.runner(e.Runner).migrate(e.Migration)
	case effect.StartJob:
		p.runner(e.Runner).accept(e.Job)
	case effect.StopJob:
		p.runner(e.Runner).cancel(e)
	case effect.PrefillLocally:
		p.runner(e.Runner).prefillLocally(e)
	case effect.Budget:
		p.runner(e.Runner).Budget = e.Bytes
	case effect.MeasureBandwidth:
		p.measureBandwidth()
	case effect.Probe:
		p.probe(e)
	case effect.Inspect:
		p.feed(p.Pace.Preflight, input.Inspected{Query: e.Query.ID, Result: cluster.QueryResult{Lines: []string{"log of " + p.Name}}})
	case effect.StayAwake:
		p.awake = e.On
	case effect.Answer:
		p.answer(e)
	case effect.Deliver:
		p.deliver(e.Output)
	case effect.Refuse:
		p.refuse(e)
	case effect.ResponseRead:
		p.read(e)
	case effect.Event:
		p.world.events = append(p.world.events, Event{Event: e, At: p.world.now, Node: p.Node})
		p.world.tell(p.Name, "%s", e.Text)
	case effect.Exit:
		if len(p.requests)+len(p.readers)+len(p.commands)+len(p.Runners()) > 0 {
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
	for len(p.readers) > 0 {
		p.readers[0].end(Orphaned)
	}
	for _, call := range p.calls {
		call.end(cluster.Answer{Err: &cluster.StatusError{Code: cluster.TimedOut, Reason: "the node went down"}})
	}
	p.hangUp()
}
