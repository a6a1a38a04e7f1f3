package world

import (
	"time"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/core/effect"
	"exo/core/input"
)

// maxLogEntries is more than a node should ever keep after its snapshot.
const maxLogEntries = 300

// A disk holds only what has been synced, so a crash loses the write in flight.
type disk struct {
	snapshot []byte
	entries  [][]byte
	writes   int
	full     bool
	slowness time.Duration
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

func (n *Node) readLog() (snapshot cluster.State, entries []cluster.Entry) {
	if n.disk.snapshot != nil {
		if err := codec.Unmarshal(n.disk.snapshot, &snapshot); err != nil {
			n.world.broken("node %s cannot read its snapshot: %v", n.Name, err)
		}
	}
	for i, data := range n.disk.entries {
		var entry cluster.Entry
		err := codec.Unmarshal(data, &entry)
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
			p.disk.snapshot, p.disk.entries = codec.Marshal(*e.Snapshot), nil
		}
		for _, entry := range e.Entries {
			p.disk.entries = append(p.disk.entries, codec.Marshal(entry))
		}
		if len(p.disk.entries) > maxLogEntries {
			p.world.broken("the log of node %s has grown to %d entries", p.Name, len(p.disk.entries))
		}
		p.step(input.Stored{})
	})
}
