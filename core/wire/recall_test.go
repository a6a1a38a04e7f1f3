package wire

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func TestRecallDecodesAsDecodeDoes(t *testing.T) {
	shelves := []Shelf{{}, {DiskTotal: 1}, {Models: []LocalModel{{Dir: "a"}}}, {Models: []LocalModel{{Dir: "b"}}}}
	rapid.Check(t, func(t *rapid.T) {
		var recall Recall
		var held Reading
		for range 20 {
			sent := Reading{
				Version: held.Version + rapid.Uint64Range(0, 2).Draw(t, "step"),
				Profile: Profile{Name: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "name")},
				Links:   rapid.SampledFrom([][]Link{nil, {{Peer: "a"}}, {{Peer: "b"}}}).Draw(t, "links"),
				Shelf:   rapid.SampledFrom(shelves).Draw(t, "shelf"),
			}
			data := Encode(1, &sent)
			switch rapid.IntRange(0, 5).Draw(t, "mishap") {
			case 0:
				data[rapid.IntRange(headerBytes, len(data)-1).Draw(t, "at")] ^= rapid.Byte().Draw(t, "flip")
			case 1: // It comes in a join.
				if sent.Version > held.Version {
					held = sent
				}
				continue
			}
			_, want, wantErr := Decode(data)
			_, got, err := recall.Decode(data, &held)
			if (err == nil) != (wantErr == nil) || (err == nil && !reflect.DeepEqual(got, want)) {
				t.Fatalf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
			}
			if err == nil && got.(*Reading).Version > held.Version {
				held = *got.(*Reading)
			}
		}
	})
}

func TestAnUnchangedShelfIsNotDecodedAgain(t *testing.T) {
	var recall Recall
	read := func(version uint64, held *Reading) *Reading {
		_, m, err := recall.Decode(Encode(1, &Reading{Version: version, Shelf: Shelf{Models: []LocalModel{{Dir: "a"}}}}), held)
		if err != nil {
			t.Fatal(err)
		}
		return m.(*Reading)
	}
	if first := read(1, &Reading{}); &read(2, first).Shelf.Models[0] != &first.Shelf.Models[0] {
		t.Error("the second reading has a copy")
	}
}
