package dashboard

import (
	"cmp"
	"net/http"
	"slices"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/manage"
	"exo/http/overview"
)

// A launch is the data of the launch dialog. If the model cannot be looked up, only Problem is set.
type launch struct {
	overview.Cluster
	manage.Model
	overview.Layouts
	Problem  string
	Required []string
	Pair     *pair
	// Adapter is set, and there are no layouts, if the model is one.
	Adapter *adapter
}

func (d *Dashboard) launch(r *http.Request) (launch, error) {
	view := d.cluster.Node.View()
	card, layouts, err := d.cluster.Layouts(r, view)
	if card.Kind == cluster.LoRAAdapter {
		return launch{Cluster: d.cluster.Overview(view), Model: d.cluster.Model(view.State, card), Adapter: new(adapterOf(view, card))}, nil
	} else if err != nil {
		return launch{Problem: err.Error()}, nil
	}
	l := launch{Cluster: d.cluster.Overview(view), Model: d.cluster.Model(view.State, card), Layouts: layouts, Required: r.URL.Query()["node_ids"]}
	d.addPair(&l, r, view)
	return l, nil
}

func (l launch) Requires(node cluster.NodeID) bool { return slices.Contains(l.Required, string(node)) }

// Files says how much of the model a node lacks. In a split, a node may need only some of the files.
func (l launch) Files(node cluster.NodeID, split bool) string {
	if l.Has(node) {
		return "on disk"
	}
	held, _ := l.Copy(node, l.Card.Model)
	missing := overview.Size(max(cmp.Or(held.TotalBytes, l.Card.Bytes)-held.Bytes, 0)) + " to download"
	if split {
		return "up to " + missing
	}
	return missing
}

func (l launch) Has(node cluster.NodeID) bool {
	held, _ := l.Copy(node, l.Card.Model)
	return held.State == overview.Complete
}

func (l launch) Downloaded() bool {
	return slices.ContainsFunc(l.Nodes, func(n overview.Node) bool { return l.Has(n.ID) })
}

// Loaded returns the instances that the model has already.
func (l launch) Loaded() []overview.Instance {
	return slices.DeleteFunc(slices.Clone(l.Instances), func(i overview.Instance) bool { return i.Model != l.Card.Model })
}

func (l launch) Chats() bool {
	return slices.ContainsFunc(l.Capabilities, func(c string) bool { return c == "text" || c == "image_gen" || c == "image_edit" })
}

// A pair is the layouts of a prefill instance and a decode instance, to be launched and linked together.
type pair struct {
	Prefill, Decode overview.Instance
	Sides           [][]segment
}

func (d *Dashboard) addPair(l *launch, r *http.Request, view core.View) {
	if !d.cluster.Disaggregation || !l.Chats() {
		return
	}
	card, prefill, decode, err := d.cluster.PreviewPair(r, view)
	if err != nil {
		l.Obstacles = append(l.Obstacles, overview.Obstacle{Way: "Prefill and decode apart", Reason: err.Error()})
		return
	}
	l.Pair = &pair{Prefill: overview.Layout(card, prefill), Decode: overview.Layout(card, decode)}
	l.Pair.Sides = [][]segment{barOf(l.Cluster, l.Pair.Prefill), barOf(l.Cluster, l.Pair.Decode)}
}
