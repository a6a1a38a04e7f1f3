package overview

import (
	"cmp"
	"slices"

	"exo/core"
	"exo/core/cluster"
)

// A Copy is what one node has of one model's files.
type Copy struct {
	Node  cluster.NodeID  `json:"node"`
	Model cluster.ModelID `json:"model"`
	State CopyState       `json:"state"`
	// Bytes of TotalBytes are on disk. The total is zero if it is not known.
	Bytes          int64   `json:"bytes"`
	TotalBytes     int64   `json:"total_bytes"`
	BytesPerSecond int64   `json:"bytes_per_second"`
	SecondsLeft    float64 `json:"seconds_left"`
	ReadOnly       bool    `json:"read_only"`
	Directory      string  `json:"directory"`
	Error          string  `json:"error"`
	// Files are listed during a download.
	Files []File `json:"files"`
}

// A File is one file of a download.
type File struct {
	Path       string `json:"path"`
	Bytes      int64  `json:"bytes"`
	TotalBytes int64  `json:"total_bytes"`
}

// CopyState is the download state of a Copy.
type CopyState string

// The states of a Copy.
const (
	Complete    CopyState = "complete"
	Downloading CopyState = "downloading"
	Partial     CopyState = "partial" // A shard's files, or what a paused download has left.
	Failed      CopyState = "failed"
)

// Copy returns what a node has of a model.
func (c Cluster) Copy(node cluster.NodeID, model cluster.ModelID) (Copy, bool) {
	if i := slices.IndexFunc(c.Copies, func(held Copy) bool { return held.Node == node && held.Model == model }); i >= 0 {
		return c.Copies[i], true
	}
	return Copy{}, false
}

func copies(members []core.NodeView) []Copy {
	all := []Copy{}
	for _, member := range members {
		for model, held := range copiesOn(member.Status) {
			held.Node, held.Model, held.Files = member.Node, model, append([]File{}, held.Files...)
			all = append(all, held)
		}
	}
	slices.SortFunc(all, func(a, b Copy) int { return cmp.Or(cmp.Compare(a.Model, b.Model), cmp.Compare(a.Node, b.Node)) })
	return all
}

// copiesOn merges a node's status into one Copy per model. Each loop overrides the ones before it.
func copiesOn(status cluster.NodeStatus) map[cluster.ModelID]Copy {
	found := map[cluster.ModelID]Copy{}
	for _, part := range status.Inventory.Partial {
		found[part.Card.Model] = Copy{State: Partial, Bytes: part.Bytes, TotalBytes: part.Total, Directory: part.Dir}
	}
	for _, failure := range status.DownloadFailures {
		if held := found[failure.Model]; failure.Err != "" {
			held.State, held.Error = Failed, failure.Err
			found[failure.Model] = held
		}
	}
	for _, local := range status.Inventory.Models {
		found[local.Card.Model] = Copy{State: Complete, Bytes: local.Bytes, TotalBytes: local.Bytes, ReadOnly: local.ReadOnly, Directory: local.Dir}
	}
	for _, d := range status.Downloads {
		held := Copy{
			State: Downloading, Bytes: d.Done, TotalBytes: d.Total, Directory: d.Dir,
			BytesPerSecond: d.BytesPerSecond, SecondsLeft: d.TimeLeft().Seconds(),
		}
		for _, file := range d.Each {
			held.Files = append(held.Files, File{Path: file.Path, Bytes: file.Done, TotalBytes: file.Size})
		}
		found[d.Model] = held
	}
	return found
}
