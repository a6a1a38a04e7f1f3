package cluster

import (
	"slices"
	"time"
)

// A File is one file of a model.
type File struct {
	Path string
	Size int64
	// Holds is the part of the model that is in the file. It is zero for one that every rank needs.
	Holds Share
}

// A Share is a part of a model: layers [StartLayer, EndLayer), and perhaps the embedding and head.
type Share struct {
	StartLayer, EndLayer int
	Edges                bool
}

// WholeModel is the share that needs every file.
var WholeModel = Share{EndLayer: MaxLayers, Edges: true}

// Needs reports whether the share cannot be loaded without a file.
func (s Share) Needs(f File) bool {
	held := f.Holds
	return held == Share{} || (s.Edges && held.Edges) || max(s.StartLayer, held.StartLayer) < min(s.EndLayer, held.EndLayer)
}

// A Download is a fetch in progress.
type Download struct {
	Model ModelID `cbor:"1,keyasint"`
	Dir   string  `cbor:"2,keyasint,omitempty"`
	// Done of Total bytes are on disk. Resumed of them were there before this fetch began.
	Done           int64  `cbor:"3,keyasint,omitempty"`
	Total          int64  `cbor:"4,keyasint,omitempty"`
	Resumed        int64  `cbor:"5,keyasint,omitempty"`
	BytesPerSecond int64  `cbor:"6,keyasint,omitempty"`
	FilesDone      int    `cbor:"7,keyasint,omitempty"`
	Files          int    `cbor:"8,keyasint,omitempty"`
	Revision       string `cbor:"9,keyasint,omitempty"`
	// Each has the files in order of path.
	Each []FileProgress `cbor:"10,keyasint,omitempty"`
	// PeersOnly says that the node will not take a file from the hub.
	PeersOnly bool `cbor:"11,keyasint,omitempty"`
}

// TimeLeft returns how long the rest takes at the present speed, or zero if nothing is arriving.
func (d Download) TimeLeft() time.Duration {
	if d.BytesPerSecond <= 0 {
		return 0
	}
	return time.Duration((d.Total-d.Done)/d.BytesPerSecond) * time.Second
}

// Download returns the node's download of a model.
func (r NodeStatus) Download(model ModelID) (Download, bool) {
	if i := slices.IndexFunc(r.Downloads, func(d Download) bool { return d.Model == model }); i >= 0 {
		return r.Downloads[i], true
	}
	return Download{}, false
}

// FileProgress is one file of a Download.
type FileProgress struct {
	Path           string    `cbor:"1,keyasint"`
	Size           int64     `cbor:"2,keyasint,omitempty"`
	Done           int64     `cbor:"3,keyasint,omitempty"`
	Resumed        int64     `cbor:"4,keyasint,omitempty"`
	BytesPerSecond int64     `cbor:"5,keyasint,omitempty"`
	Stage          FileStage `cbor:"6,keyasint,omitempty"`
}

// FileStage is what a node tells its peers about a file that it needs.
type FileStage uint8

// The stages of a file.
const (
	FileMissing     FileStage = iota // The node expects it from a peer.
	FileReserved                     // The node will download it from the hub, unless a peer's reservation wins.
	FileDownloading                  // The node is downloading it from the hub.
	FileComplete                     // The node has it, verified.
)

// A Pull asks every node to verify its files of a model, and Node, if set, to download the model. It is in
// force while the requester's status lists it.
type Pull struct {
	ID   CommandID `cbor:"1,keyasint"`
	Node NodeID    `cbor:"2,keyasint"`
	Card Card      `cbor:"3,keyasint"`
}

// A DownloadFailure is a download that ended unfinished. It is reported until the model is next fetched.
type DownloadFailure struct {
	Model ModelID `cbor:"1,keyasint"`
	// Err is empty if a user cancelled the download.
	Err string `cbor:"2,keyasint,omitempty"`
	// Pulls are those that ended with it.
	Pulls []CommandID `cbor:"3,keyasint,omitempty"`
}
