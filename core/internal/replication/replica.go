// Package replication keeps the members of a session in one state, in memory and on disk.
//
// Logs are never merged. To join, catch up, fail over or heal a partition, a node does the same thing: it
// offers the master all its records and takes the master's whole state.
package replication

import (
	"time"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/core/effect"
	"exo/core/internal/outbox"
	"exo/core/internal/reducer"
	"exo/core/mono"
)

const (
	// snapshotEvery bounds the entries on disk, and so the work of starting.
	snapshotEvery = 256
	// diskRetry spaces the attempts to write to a disk that fails.
	diskRetry = time.Second
	// writeLimit is how long a write may take before its disk counts as failing. It is shorter than a
	// command's timeout, so that the command can still commit on other disks.
	writeLimit = 10 * time.Second
)

// A Replica is a node's copy of the state. Entries take effect at once and reach the disk later:
// only answers to commands wait for that.
type Replica struct {
	State cluster.State
	// Retained is the recent log, for the events API. It has at most snapshotEvery entries, and ends at
	// State.
	Retained cluster.Log

	out            *outbox.Outbox
	unwritten      []cluster.Entry
	rewrite        bool // the next write must be a snapshot
	onDisk         int  // entries since the last snapshot
	writing        *cluster.State
	writeBy        mono.Time
	stored         cluster.State // as of the last write that succeeded
	accessUnstored bool          // cached, since every heartbeat needs it
	diskError      string
	retryAt        mono.Time
}

// NewReplica returns the replica that a node's event log describes.
func NewReplica(snapshot cluster.State, entries []cluster.Entry, out *outbox.Outbox) *Replica {
	for _, entry := range entries {
		snapshot = reducer.Apply(snapshot, entry)
	}
	// Only specs survive a restart. Their assignments are learnt again from a master.
	snapshot.Session, snapshot.Instances = cluster.SessionID{}, nil
	return &Replica{State: snapshot, Retained: cluster.Log{Snapshot: snapshot}, out: out, stored: snapshot}
}

// Progress returns how much of a session's log the replica has applied and stored.
func (r *Replica) Progress(session cluster.SessionID) (applied, stored uint64) {
	if r.State.Session == session {
		applied = r.State.Index
	}
	if r.stored.Session == session {
		stored = r.stored.Index
	}
	return applied, stored
}

// Install takes the state of the master that the node follows. It reports false if that would lose
// a record, in which case the node has to offer its records again.
func (r *Replica) Install(state cluster.State) bool {
	if state.Session == r.State.Session && state.Index <= r.State.Index {
		return true
	}
	if len(reducer.Missing(state, r.State.Records)) > 0 || len(reducer.MissingCards(state, r.State.CustomCards)) > 0 ||
		len(reducer.MissingLinks(state, r.State.InstanceLinks)) > 0 || len(reducer.MissingAliases(state, r.State.Aliases)) > 0 {
		return false
	}
	r.replace(state)
	return true
}

// Extend applies those entries that come next. It reports false if some before them are missing.
func (r *Replica) Extend(entries []cluster.Entry) bool {
	for _, entry := range entries {
		if entry.Index > r.State.Index+1 {
			return false
		}
		if entry.Index == r.State.Index+1 {
			r.apply(entry)
		}
	}
	return true
}

// SetAccess replaces the records of who may join and call, which no session's state overwrites.
func (r *Replica) SetAccess(access cluster.Access) {
	r.State.Access, r.Retained.Snapshot.Access = access, access
	if r.accessUnstored = !codec.Equal(access, r.stored.Access); r.accessUnstored {
		r.unwritten, r.rewrite = nil, true
	}
}

// AccessStored reports whether the disk has those records.
func (r *Replica) AccessStored() bool { return !r.accessUnstored }

func (r *Replica) replace(state cluster.State) {
	state.Access = r.State.Access
	r.State, r.unwritten, r.rewrite = state, nil, true
	r.Retained = cluster.Log{Snapshot: state}
}

func (r *Replica) apply(entry cluster.Entry) {
	if len(r.Retained.Entries) >= snapshotEvery {
		r.Retained = cluster.Log{Snapshot: r.State}
	}
	r.Retained.Entries = append(r.Retained.Entries, entry)
	r.State = reducer.Apply(r.State, entry)
	if r.rewrite || r.onDisk+len(r.unwritten) >= snapshotEvery {
		r.unwritten, r.rewrite = nil, true
	} else {
		r.unwritten = append(r.unwritten, entry)
	}
}

// Flush starts a write, if there is anything to write and the disk is free.
func (r *Replica) Flush(now mono.Time) {
	if r.writing != nil || (!r.rewrite && len(r.unwritten) == 0) || !r.out.Due(now, r.retryAt) {
		return
	}
	if state := r.State; r.rewrite {
		r.out.Emit(effect.Store{Snapshot: &state})
		r.onDisk = 0
	} else {
		r.out.Emit(effect.Store{Entries: r.unwritten})
		r.onDisk += len(r.unwritten)
	}
	r.unwritten, r.rewrite = nil, false
	r.writing, r.writeBy = new(r.State), now.Add(writeLimit)
	r.Watch(now)
}

// Watch gives up waiting for a write that hangs.
func (r *Replica) Watch(now mono.Time) {
	if r.writing != nil && r.diskError == "" && r.out.Due(now, r.writeBy) {
		r.fail("a write has not ended after " + writeLimit.String())
	}
}

// Written records the result of the write in flight.
func (r *Replica) Written(now mono.Time, err string) {
	if err == "" {
		r.stored, r.diskError = *r.writing, ""
		r.accessUnstored = r.accessUnstored && !codec.Equal(r.State.Access, r.stored.Access)
	} else {
		r.unwritten, r.rewrite, r.retryAt = nil, true, now.Add(diskRetry)
		r.fail(err)
	}
	r.writing = nil
}

// fail keeps the first cause, since later ones differ only in the names of files.
func (r *Replica) fail(cause string) {
	if r.diskError == "" {
		r.diskError = cause
		r.out.Eventf(effect.EventDisk, "cannot write the event log, so this node would forget changes if it restarted: %s", cause)
	}
}

// DiskError says why the event log cannot be written. It is empty once a write has succeeded.
func (r *Replica) DiskError() string { return r.diskError }

// RecordsStored reports whether the disk has all of the state that outlives a session.
func (r *Replica) RecordsStored() bool { return codec.Equal(records(r.State), records(r.stored)) }

func records(s cluster.State) cluster.State {
	s.Session, s.Index, s.Members, s.Expected, s.Instances, s.Access = cluster.SessionID{}, 0, nil, nil, nil, cluster.Access{}
	return s
}
