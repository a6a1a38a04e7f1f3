package eventlog

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"exo/core/effect"
	"exo/core/wire"
)

// The snapshot is under "s". An entry is under "e" and its big-endian index, so entries sort.
var (
	snapshotKey  = []byte("s")
	entriesStart = []byte("e")
	entriesEnd   = []byte("f")
)

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte("e"), index) }

func commit(db *pebble.DB, change effect.Store) error {
	batch := db.NewBatch()
	var err error
	if change.Snapshot != nil {
		// Every entry goes, whatever its index: a new session counts from the start again.
		err = errors.Join(
			batch.DeleteRange(entriesStart, entriesEnd, nil),
			batch.Set(snapshotKey, wire.Marshal(*change.Snapshot), nil),
		)
	}
	for _, entry := range change.Entries {
		err = errors.Join(err, batch.Set(entryKey(entry.Index), wire.Marshal(entry), nil))
	}
	if err == nil {
		err = batch.Commit(pebble.Sync)
	}
	return errors.Join(err, batch.Close())
}

func load(db *pebble.DB) (Contents, error) {
	snapshot, err := loadSnapshot(db)
	if err != nil {
		return Contents{}, fmt.Errorf("the snapshot: %w", err)
	}
	entries, err := loadEntries(db)
	return Contents{snapshot, entries}, err
}

func loadSnapshot(db *pebble.DB) (wire.State, error) {
	value, closer, err := db.Get(snapshotKey)
	if errors.Is(err, pebble.ErrNotFound) {
		return wire.State{}, nil
	} else if err != nil {
		return wire.State{}, err
	}
	state, err := wire.Unmarshal[wire.State](value)
	return state, errors.Join(err, closer.Close())
}

func loadEntries(db *pebble.DB) ([]wire.Entry, error) {
	iter, err := db.NewIter(&pebble.IterOptions{LowerBound: entriesStart, UpperBound: entriesEnd})
	if err != nil {
		return nil, err
	}
	var entries []wire.Entry
	for valid := iter.First(); valid; valid = iter.Next() {
		entry, err := wire.Unmarshal[wire.Entry](iter.Value())
		if err != nil {
			return nil, fmt.Errorf("entry %d after the snapshot: %w", len(entries)+1, errors.Join(err, iter.Close()))
		}
		entries = append(entries, entry)
	}
	return entries, iter.Close()
}
