package dashboard

import (
	"fmt"
	"hash/fnv"
	"net/http"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/sse"
	"exo/http/overview"
)

const frameInterval = time.Second

// liveParts are the templates that a page can subscribe to.
var liveParts = []string{"status", "summary", "warnings", "topology", "minimap", "instances", "requests", "charts", "timeline", "devices", "downloads", "links", "members"}

// liveData is what the live parts render.
type liveData struct {
	overview.Cluster
	Samples  []sample
	Requests []overview.Request
}

// A frame has the parts that changed since the last one. One is sent every second regardless, as a
// heartbeat.
type frame struct {
	Parts     map[string]string   `json:"parts"`
	Instances []overview.Instance `json:"instances"`
	// Names are the members', by their short ids.
	Names map[string]string `json:"names"`
	// Revision changes when the parts that a page fetches by itself may be out of date.
	Revision string `json:"revision"`
}

func (d *Dashboard) live(w http.ResponseWriter, r *http.Request) error {
	sent := map[string]string{}
	for _, name := range r.URL.Query()["part"] {
		if err := jsonio.OneOf("part", name, liveParts...); err != nil {
			return err
		}
		sent[name] = "\x00"
	}
	events, ticker := sse.New(w), time.NewTicker(frameInterval)
	defer ticker.Stop()
	var requests requestWatch
	for events.Err() == nil {
		view := d.cluster.Node.View()
		now := liveData{Cluster: d.cluster.Overview(view), Samples: d.history.samples()}
		if _, shown := sent["requests"]; shown {
			now.Requests = requests.poll(r.Context(), view, d.cluster.Requests)
		}
		next := frame{Parts: map[string]string{}, Instances: now.Instances, Names: map[string]string{}, Revision: now.revision(view.State)}
		for _, member := range now.Members {
			next.Names[member.ID.Short()] = member.Name
		}
		for name, before := range sent {
			markup, err := render(name, now)
			if err != nil {
				panic(err) // Only a bug in a template fails. The server logs the panic.
			}
			if markup != before {
				sent[name], next.Parts[name] = markup, markup
			}
		}
		events.Data(jsonio.Marshal(next))
		select {
		case <-ticker.C:
		case <-r.Context().Done():
			return nil
		case <-d.ended:
			return nil
		}
	}
	return nil
}

func (s liveData) revision(state cluster.State) string {
	hash := fnv.New64a()
	fmt.Fprint(hash, state.Session, state.Index)
	for _, n := range s.Nodes {
		fmt.Fprint(hash, n.ID, n.Drained, n.Leaving, len(n.Engines))
	}
	for _, i := range s.Instances {
		fmt.Fprint(hash, i.ID, i.State)
	}
	for _, held := range s.Copies {
		fmt.Fprint(hash, held.Node, held.Model, held.State)
	}
	return fmt.Sprint(hash.Sum64())
}

// A drainState is what the button that drains a node needs.
type drainState struct {
	overview.Node
	// Holds says that some shard is still there.
	Holds bool
}

// Drain returns nil for a member that is offline or runs no models.
func (s liveData) Drain(id cluster.NodeID) *drainState {
	i := slices.IndexFunc(s.Nodes, func(n overview.Node) bool { return n.ID == id && (len(n.Engines) > 0 || n.Drained) })
	if i < 0 {
		return nil
	}
	return &drainState{s.Nodes[i], slices.ContainsFunc(s.Instances, func(i overview.Instance) bool { return i.On(id) })}
}

// Totals sums the memory and power of the worker nodes.
func (s liveData) Totals() (all overview.Node) {
	for _, n := range s.Nodes {
		if len(n.Engines) > 0 {
			all.MemoryBytes, all.MemoryUsedBytes, all.Watts = all.MemoryBytes+n.MemoryBytes, all.MemoryUsedBytes+n.MemoryUsedBytes, all.Watts+n.Watts
		}
	}
	return all
}

// Health is the severity of the worst warning above a notice, or "ok".
func (s liveData) Health() overview.Severity {
	if len(s.Warnings) > 0 && s.Warnings[0].Severity != overview.Notice {
		return s.Warnings[0].Severity
	}
	return "ok"
}

// Downloading sums the downloads under way.
func (s liveData) Downloading() (all overview.Copy) {
	for _, held := range s.Copies {
		if held.State == overview.Downloading {
			all.Bytes, all.TotalBytes = all.Bytes+held.Bytes, all.TotalBytes+held.TotalBytes
		}
	}
	return all
}

// A downloadRow is one model's row in the downloads table. A node without the model has a Copy with no
// State.
type downloadRow struct {
	Model  cluster.ModelID
	Copies []overview.Copy
}

func (s liveData) DownloadRows() (rows []downloadRow) {
	for _, held := range s.Copies {
		if slices.ContainsFunc(rows, func(row downloadRow) bool { return row.Model == held.Model }) {
			continue
		}
		row := downloadRow{Model: held.Model}
		for _, n := range s.Nodes {
			own, _ := s.Copy(n.ID, held.Model)
			own.Node, own.Model = n.ID, held.Model
			row.Copies = append(row.Copies, own)
		}
		rows = append(rows, row)
	}
	return rows
}

// LinkForms returns the instance links, plus an empty one for the form that makes a new link.
func (s liveData) LinkForms() []overview.InstanceLink {
	if len(s.Instances) < 2 {
		return nil
	}
	return append(s.InstanceLinks, overview.InstanceLink{})
}
