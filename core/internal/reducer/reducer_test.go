package reducer

import (
	"bytes"
	"testing"

	"exo/core/cluster"
	"exo/core/codec"
)

func TestApplyLeavesEarlierStatesAsTheyWere(t *testing.T) {
	var states []cluster.State
	var encoded [][]byte
	var state cluster.State
	for i, entry := range []cluster.Entry{
		{Expected: "b"}, {Expected: "a"}, {Joined: &cluster.Member{Node: "b", Boot: 1}}, {Joined: &cluster.Member{Node: "b", Boot: 2}},
		{Record: &cluster.Record{ID: "x", Spec: &cluster.InstanceSpec{}}}, {Instance: &cluster.Instance{ID: "x"}},
		{Record: &cluster.Record{ID: "x", DeletedBy: "c"}}, {Left: "a"}, {},
	} {
		entry.Index = uint64(i + 1)
		state = Apply(state, entry)
		states, encoded = append(states, state), append(encoded, codec.Marshal(state))
	}

	for i := range states {
		if !bytes.Equal(codec.Marshal(states[i]), encoded[i]) {
			t.Errorf("the state after entry %d has changed", i+1)
		}
	}
	want := cluster.State{Index: 9, Records: []cluster.Record{{ID: "x", DeletedBy: "c"}}, Members: []cluster.Member{{Node: "b", Boot: 2}}}
	if !bytes.Equal(codec.Marshal(state), codec.Marshal(want)) {
		t.Errorf("got %+v", state)
	}
}

func TestDeletionWinsWhateverTheVersions(t *testing.T) {
	spec := []cluster.Record{{ID: "x", Version: cluster.Version{Counter: 9}, Spec: &cluster.InstanceSpec{}}}
	tombstone := []cluster.Record{{ID: "x", Version: cluster.Version{Counter: 2}}}
	if len(Missing(cluster.State{Records: spec}, tombstone)) != 1 || len(Missing(cluster.State{Records: tombstone}, spec)) != 0 {
		t.Fatal("the spec outranks its tombstone")
	}
}
