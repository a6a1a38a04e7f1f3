package world

import (
	"slices"
	"time"

	"exo/core/effect"
	"exo/core/input"
	"exo/core/wire"
)

const (
	// maxLogEntries is more than a node should ever keep after its snapshot.
	maxLogEntries = 300
	// downloadRate is in bytes a second.
	downloadRate = 2 * GiB
)

// A disk holds only what has been synced, so a crash loses the write in flight.
type disk struct {
	snapshot []byte
	entries  [][]byte
	writes   int
	full     bool
	slowness time.Duration

	models    []wire.LocalModel
	partial   map[wire.ModelID]int64
	hubAnswer string
}

// FillDisk makes every write fail, or work again.
func (n *Node) FillDisk(full bool) {
	n.world.tell(n.Name, "DISK FULL: %t", full)
	n.disk.full = full
}

// SlowDisk makes every write take d longer.
func (n *Node) SlowDisk(d time.Duration) { n.disk.slowness = d }

// Writes returns how many times the node has written to its event log.
func (n *Node) Writes() int { return n.disk.writes }

// Shelve puts a model on the node's disk.
func (n *Node) Shelve(card wire.Card) {
	n.disk.models = append(slices.Clip(n.disk.models), wire.LocalModel{Card: card, Dir: "/models/" + string(card.Model)})
	if n.Up() {
		n.process.step(input.Scanned{Shelf: wire.Shelf{Models: n.disk.models}})
	}
}

// FailDownloads makes the hub answer this node with an error, or with files again if that is empty.
func (n *Node) FailDownloads(err string) { n.disk.hubAnswer = err }

// Fetches returns how many fetches the node has in flight.
func (n *Node) Fetches() int { return len(n.process.fetches) }

// Downloaded returns how many bytes of a model the node has taken from the hub.
func (n *Node) Downloaded(card wire.Card) int64 { return n.disk.partial[card.Model] }

func (n *Node) readLog() (snapshot wire.State, entries []wire.Entry) {
	var err error
	if n.disk.snapshot != nil {
		if snapshot, err = wire.Unmarshal[wire.State](n.disk.snapshot); err != nil {
			n.world.broken("node %s cannot read its snapshot: %v", n.Name, err)
		}
	}
	for i, data := range n.disk.entries {
		entry, err := wire.Unmarshal[wire.Entry](data)
		if err != nil || entry.Index != snapshot.Index+uint64(i)+1 {
			n.world.broken("node %s has entry %d as number %d after a snapshot at %d (%v)", n.Name, entry.Index, i+1, snapshot.Index, err)
		}
		entries = append(entries, entry)
	}
	return snapshot, entries
}

func (p *process) store(e effect.Store) {
	if p.storing {
		p.world.broken("node %s has two writes in flight", p.Name)
	}
	p.storing = true
	p.after(p.world.between(time.Millisecond, 8*time.Millisecond)+p.disk.slowness, func(p *process) {
		p.storing = false
		if p.disk.full {
			p.step(input.Stored{Err: "no space left on device"})
			return
		}
		p.disk.writes++
		if e.Snapshot != nil {
			p.disk.snapshot, p.disk.entries = wire.Marshal(*e.Snapshot), nil
		}
		for _, entry := range e.Entries {
			p.disk.entries = append(p.disk.entries, wire.Marshal(entry))
		}
		if len(p.disk.entries) > maxLogEntries {
			p.world.broken("the log of node %s has grown to %d entries", p.Name, len(p.disk.entries))
		}
		p.step(input.Stored{})
	})
}

func (p *process) fetch(e effect.Fetch) {
	p.fetches[e.Fetch] = true
	p.after(time.Millisecond, func(p *process) { p.download(e) })
}

// download fetches for a quarter of a second, and comes back for more.
func (p *process) download(e effect.Fetch) {
	if !p.fetches[e.Fetch] {
		return
	}
	model := e.Card.Model
	i := slices.IndexFunc(p.disk.models, func(local wire.LocalModel) bool { return local.Card.Model == model })
	switch done := p.disk.partial[model]; {
	case i >= 0:
		delete(p.fetches, e.Fetch)
		p.step(input.Fetched{Fetch: e.Fetch, Model: p.disk.models[i]})
	case p.disk.hubAnswer != "":
		delete(p.fetches, e.Fetch)
		p.step(input.Fetched{Fetch: e.Fetch, Err: p.disk.hubAnswer})
	case done >= e.Card.Bytes:
		p.Shelve(e.Card)
		p.after(0, func(p *process) { p.download(e) })
	default:
		if p.disk.partial == nil {
			p.disk.partial = map[wire.ModelID]int64{}
		}
		p.disk.partial[model] += downloadRate / 4
		p.step(input.Downloading{Fetch: e.Fetch, Download: wire.Download{Model: model, Done: done, Total: e.Card.Bytes}})
		p.after(time.Second/4, func(p *process) { p.download(e) })
	}
}
