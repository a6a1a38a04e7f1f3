package dashboard

import (
	"net/http"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/sse"
	"exo/http/overview"
)

const frameInterval = time.Second

// liveParts are the templates that a page may ask to have kept up to date.
var liveParts = []string{"status", "summary", "warnings", "topology", "minimap", "instances", "charts", "timeline", "devices", "downloads", "links", "members"}

// A scene is what the live parts show.
type scene struct {
	overview.Cluster
	Samples []sample
}

// A frame has the parts that have changed since the last one. One comes each second even so, since
// silence is how a page knows that its node has gone.
type frame struct {
	Parts     map[string]string   `json:"parts"`
	Instances []overview.Instance `json:"instances"`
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
	for events.Err() == nil {
		now := scene{d.cluster.Overview(d.cluster.Node.View()), d.history.samples()}
		next := frame{Parts: map[string]string{}, Instances: now.Instances}
		for name, before := range sent {
			markup, err := render(name, now)
			if err != nil {
				panic(err) // Only a mistake in a template fails. The server logs it.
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

// Totals sums the nodes that hold shards.
func (s scene) Totals() (all overview.Node) {
	for _, n := range s.Nodes {
		if n.Backend != "" {
			all.MemoryBytes, all.MemoryUsedBytes, all.Watts = all.MemoryBytes+n.MemoryBytes, all.MemoryUsedBytes+n.MemoryUsedBytes, all.Watts+n.Watts
		}
	}
	return all
}

// Health is the severity of the gravest warning that is more than a notice, or else "ok".
func (s scene) Health() overview.Severity {
	if len(s.Warnings) > 0 && s.Warnings[0].Severity != overview.Notice {
		return s.Warnings[0].Severity
	}
	return "ok"
}

// Downloading sums the downloads under way.
func (s scene) Downloading() (all overview.Copy) {
	for _, held := range s.Copies {
		if held.State == overview.Downloading {
			all.Bytes, all.TotalBytes = all.Bytes+held.Bytes, all.TotalBytes+held.TotalBytes
		}
	}
	return all
}

// A stock is one model's row of the downloads: a copy for each node, with no state if it has none.
type stock struct {
	Model  cluster.ModelID
	Copies []overview.Copy
}

func (s scene) Stocks() (rows []stock) {
	for _, held := range s.Copies {
		if slices.ContainsFunc(rows, func(row stock) bool { return row.Model == held.Model }) {
			continue
		}
		row := stock{Model: held.Model}
		for _, n := range s.Nodes {
			own, _ := s.Copy(n.ID, held.Model)
			own.Node, own.Model = n.ID, held.Model
			row.Copies = append(row.Copies, own)
		}
		rows = append(rows, row)
	}
	return rows
}
