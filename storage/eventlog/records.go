package eventlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/cockroachdb/pebble/v2"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/core/effect"
)

// The snapshot is under "s" and the head under "h". An entry is under "e" and its big-endian index,
// so entries sort.
var (
	snapshotKey  = []byte("s")
	headKey      = []byte("h")
	entriesStart = []byte("e")
	entriesEnd   = []byte("f")
)

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte("e"), index) }

// A head is stored with every write, to check at start-up that no earlier record was lost.
type head struct {
	// Write counts the log's writes. It is zero until the first in format 2.
	Write uint64
	// Sum is the CRC-32 of the snapshot and the entries, in order.
	Sum uint32
}

func (h *head) add(value []byte) []byte {
	h.Sum = crc32.Update(h.Sum, crc32.IEEETable, value)
	return value
}

// commit writes a change, and advances the head past it.
func commit(db *pebble.DB, h *head, change effect.Store) error {
	batch := db.NewBatch()
	h.Write++
	var err error
	if change.Snapshot != nil {
		h.Sum = 0
		// Delete all entries, whatever their index: a new session restarts the count.
		err = errors.Join(
			batch.DeleteRange(entriesStart, entriesEnd, nil),
			batch.Set(snapshotKey, h.add(codec.Marshal(*change.Snapshot)), nil),
		)
	}
	for _, entry := range change.Entries {
		err = errors.Join(err, batch.Set(entryKey(entry.Index), h.add(codec.Marshal(entry)), nil))
	}
	encoded, encodeErr := binary.Append(nil, binary.BigEndian, h)
	if err = errors.Join(err, encodeErr, batch.Set(headKey, encoded, nil)); err == nil {
		err = batch.Commit(pebble.Sync)
	}
	return errors.Join(err, batch.Close())
}

func load(db *pebble.DB) (contents Contents, found head, err error) {
	err = get(db, snapshotKey, func(value []byte) error { return codec.Unmarshal(found.add(value), &contents.Snapshot) })
	if err != nil {
		return contents, found, fmt.Errorf("the snapshot: %w", err)
	}
	if contents.Entries, err = loadEntries(db, &found); err != nil {
		return contents, found, err
	}
	written := found
	err = get(db, headKey, func(value []byte) error {
		_, err := binary.Decode(value, binary.BigEndian, &written)
		return err
	})
	if err == nil && written.Sum != found.Sum {
		err = errors.New("its snapshot and entries are not those that were written")
	}
	return contents, written, err
}

// get reads a key's value, if it has one.
func get(db *pebble.DB, key []byte, read func([]byte) error) error {
	value, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(read(value), closer.Close())
}

func loadEntries(db *pebble.DB, found *head) ([]cluster.Entry, error) {
	iter, err := db.NewIter(&pebble.IterOptions{LowerBound: entriesStart, UpperBound: entriesEnd})
	if err != nil {
		return nil, err
	}
	var entries []cluster.Entry
	for valid := iter.First(); valid; valid = iter.Next() {
		var entry cluster.Entry
		err := codec.Unmarshal(found.add(iter.Value()), &entry)
		if err != nil {
			return nil, fmt.Errorf("entry %d after the snapshot: %w", len(entries)+1, errors.Join(err, iter.Close()))
		}
		entries = append(entries, entry)
	}
	return entries, iter.Close()
}
