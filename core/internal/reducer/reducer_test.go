package reducer

import (
	"bytes"
	"testing"

	"exo/core/wire"
)

func TestApplyLeavesEarlierStatesAsTheyWere(t *testing.T) {
	var states []wire.State
	var encoded [][]byte
	var state wire.State
	for i, entry := range []wire.Entry{
		{Expected: "b"}, {Expected: "a"}, {Joined: &wire.Member{Node: "b", Boot: 1}}, {Joined: &wire.Member{Node: "b", Boot: 2}},
		{Record: &wire.Record{ID: "x", Wish: &wire.Wish{}}}, {Instance: &wire.Instance{ID: "x"}},
		{Record: &wire.Record{ID: "x", DeletedBy: "c"}}, {Left: "a"}, {},
	} {
		entry.Index = uint64(i + 1)
		state = Apply(state, entry)
		states, encoded = append(states, state), append(encoded, wire.Marshal(state))
	}

	for i := range states {
		if !bytes.Equal(wire.Marshal(states[i]), encoded[i]) {
			t.Errorf("the state after entry %d has changed", i+1)
		}
	}
	want := wire.State{Index: 9, Records: []wire.Record{{ID: "x", DeletedBy: "c"}}, Members: []wire.Member{{Node: "b", Boot: 2}}}
	if !bytes.Equal(wire.Marshal(state), wire.Marshal(want)) {
		t.Errorf("got %+v", state)
	}
}

func TestDeletionWinsWhateverTheVersions(t *testing.T) {
	wish := []wire.Record{{ID: "x", Version: wire.Version{Counter: 9}, Wish: &wire.Wish{}}}
	tombstone := []wire.Record{{ID: "x", Version: wire.Version{Counter: 2}}}
	if len(Missing(wire.State{Records: wish}, tombstone)) != 1 || len(Missing(wire.State{Records: tombstone}, wish)) != 0 {
		t.Fatal("the wish outranks its tombstone")
	}
}
