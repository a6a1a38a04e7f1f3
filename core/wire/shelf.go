package wire

import (
	"slices"
	"time"
)

// A Shelf is the complete models on a node's disks, and the room left beside them.
type Shelf struct {
	Models        []LocalModel `cbor:"1,keyasint,omitempty"`
	DiskTotal     int64        `cbor:"2,keyasint,omitempty"`
	DiskAvailable int64        `cbor:"3,keyasint,omitempty"`
}

// Card returns the card of a model that is on the shelf.
func (s Shelf) Card(model ModelID) (Card, bool) {
	if i := slices.IndexFunc(s.Models, func(local LocalModel) bool { return local.Card.Model == model }); i >= 0 {
		return s.Models[i].Card, true
	}
	return Card{}, false
}

// Holds reports whether the model is on the shelf.
func (s Shelf) Holds(model ModelID) bool {
	_, ok := s.Card(model)
	return ok
}

// A LocalModel is a complete copy of a model.
type LocalModel struct {
	Card Card   `cbor:"1,keyasint"`
	Dir  string `cbor:"2,keyasint"`
	// Bytes is the size of all its files.
	Bytes    int64 `cbor:"3,keyasint,omitempty"`
	ReadOnly bool  `cbor:"4,keyasint,omitempty"`
}

// A Download is a fetch in progress.
type Download struct {
	Model ModelID `cbor:"1,keyasint"`
	Dir   string  `cbor:"2,keyasint,omitempty"`
	// Done of Total bytes are on disk. Resumed of them were there before this fetch began.
	Done           int64 `cbor:"3,keyasint,omitempty"`
	Total          int64 `cbor:"4,keyasint,omitempty"`
	Resumed        int64 `cbor:"5,keyasint,omitempty"`
	BytesPerSecond int64 `cbor:"6,keyasint,omitempty"`
	FilesDone      int   `cbor:"7,keyasint,omitempty"`
	Files          int   `cbor:"8,keyasint,omitempty"`
}

// TimeLeft returns how long the rest takes at the present speed, or zero if nothing is arriving.
func (d Download) TimeLeft() time.Duration {
	if d.BytesPerSecond <= 0 {
		return 0
	}
	return time.Duration((d.Total-d.Done)/d.BytesPerSecond) * time.Second
}

// BytesOf returns how much of a model is on the node's disks, whole or in part.
func (r Reading) BytesOf(model ModelID) (bytes int64) {
	for _, local := range r.Shelf.Models {
		if local.Card.Model == model {
			bytes = max(bytes, local.Bytes, local.Card.Bytes)
		}
	}
	for _, download := range r.Downloads {
		if download.Model == model {
			bytes = max(bytes, download.Done)
		}
	}
	return bytes
}
