// Package peer is the protocol by which nodes copy model files from each other: one JSON request and one reply
// on a stream that the caller provides.
package peer

import (
	"exo/core/cluster"
	"exo/storage/models/internal/manifest"
)

// A question asks for bytes [From, To) of a file, or without a path for the model's listing.
type request struct {
	Model    cluster.ModelID `json:"model"`
	Revision string          `json:"revision"`
	Path     string          `json:"path"`
	From     int64           `json:"from"`
	To       int64           `json:"to"`
	Stamp    string          `json:"stamp,omitempty"`
	// AsIs asks how long a settings file now is, and for its hash.
	AsIs bool `json:"as_is,omitempty"`
	// Verify has the peer read its copy of the file, and fail if that is damaged.
	Verify bool `json:"verify,omitempty"`
}

func requestFor(card cluster.Card) request {
	return request{Model: card.Model, Revision: card.Revision, Stamp: card.Stamp}
}

func (req request) card() cluster.Card {
	return cluster.Card{Model: req.Model, Revision: req.Revision, Stamp: req.Stamp}
}

// A reply is followed directly by the bytes asked for. Spaces before it say that the peer is at work.
type reply struct {
	Err      string            `json:"error"`
	Manifest manifest.Manifest `json:"listing"`
	AsIs     *manifest.File    `json:"as_is,omitempty"`
}
