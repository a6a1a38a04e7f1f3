package responses

import (
	"cmp"
	"math"
	"slices"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/core/wire"
)

const (
	// A long prompt travels in chunks, of which a window is in flight, so that it never fills the payload
	// stream.
	chunkBytes  = 256 << 10
	windowBytes = 1 << 20
	// The memory of an entry, and of a log probability or a span in it, besides their text.
	entryBytes, detailBytes = 256, 64
)

// A log is a response's entries, and who wrote them. Messages and readers share its slices, so their
// elements never change.
type log struct {
	entries []cluster.ResponseEntry
	head    int
	bytes   int
	terms   []wire.Term
	// epoch is the highest that this node has heard of.
	epoch uint64
}

func chunks(job, record []byte) (entries []cluster.ResponseEntry) {
	for chunk := range slices.Chunk(job, chunkBytes) {
		entries = append(entries, cluster.ResponseEntry{Job: chunk})
	}
	for chunk := range slices.Chunk(record, chunkBytes) {
		entries = append(entries, cluster.ResponseEntry{Record: chunk})
	}
	return entries
}

func sizeOf(entries ...cluster.ResponseEntry) (bytes int) {
	for _, e := range entries {
		bytes += entryBytes + len(e.Job) + len(e.Record)
		if e.Output == nil {
			continue
		}
		bytes += len(e.Output.Text) + len(e.Output.Reasoning)
		for _, call := range e.Output.Calls {
			bytes += len(call.Arguments)
		}
		if e.Output.More != nil {
			bytes += len(e.Output.More.Arguments)
		}
		for _, token := range e.Output.Logprobs {
			bytes += detailBytes * (1 + len(token.Top))
		}
		if e.Output.Trace != nil {
			bytes += detailBytes * len(e.Output.Trace.Spans)
		}
	}
	return bytes
}

func (l *log) append(entries ...cluster.ResponseEntry) {
	for _, e := range entries {
		if l.end() == nil {
			l.entries, l.bytes = append(l.entries, e), l.bytes+sizeOf(e)
		}
	}
}

func (l *log) truncate(length int) {
	l.bytes -= sizeOf(l.entries[length:]...)
	l.entries = slices.Clip(l.entries[:length])
}

func (l *log) end() *cluster.ResponseEnd {
	if len(l.entries) == 0 {
		return nil
	}
	return l.entries[len(l.entries)-1].End
}

// window returns the entries from an index on that fit so many bytes, and at least one if there is any room.
func (l *log) window(from, bytes int) []cluster.ResponseEntry {
	to := from
	for ; to < len(l.entries) && bytes > 0; to++ {
		bytes -= sizeOf(l.entries[to])
	}
	return slices.Clip(l.entries[from:to])
}

// job reports false if the copy lacks part of it.
func (l *log) job() (j job, ok bool) {
	if len(l.entries) < l.head {
		return j, false
	}
	var data []byte
	for _, e := range l.entries[:l.head] {
		data = append(data, e.Job...)
	}
	ok = codec.Unmarshal(data, &j) == nil
	return j, ok
}

func (l *log) dropJob() {
	if len(l.entries[0].Job) == 0 {
		return
	}
	l.entries = slices.Clone(l.entries)
	for i := range l.entries {
		l.bytes -= len(l.entries[i].Job)
		l.entries[i].Job = nil
	}
}

func (l *log) tokens() (tokens []int32) {
	for _, e := range l.entries {
		if e.Output != nil {
			tokens = append(tokens, e.Output.Tokens...)
		}
	}
	return tokens
}

// beginTerm gives the rest of the log to an owner. Terms in which nothing was written are left out.
func (l *log) beginTerm(owner cluster.Member) {
	l.epoch++
	l.terms = slices.DeleteFunc(slices.Clone(l.terms), func(t wire.Term) bool { return t.Start >= len(l.entries) })
	l.terms = append(l.terms, wire.Term{Epoch: l.epoch, Owner: owner, Start: len(l.entries)})
}

// last returns the zero term, which is older than any, for a node that has no copy.
func last(terms []wire.Term) wire.Term {
	if len(terms) == 0 {
		return wire.Term{}
	}
	return terms[len(terms)-1]
}

func newer(a, b wire.Term) bool {
	return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.Owner.Node, b.Owner.Node)) > 0
}

// agreement returns the index below which two logs cannot differ, as Kafka does with leader epochs.
func agreement(a, b []wire.Term) int {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	index := math.MaxInt
	if len(a) > 0 {
		index = a[0].Start
	}
	if len(b) > 0 {
		index = min(index, b[0].Start)
	}
	return index
}
