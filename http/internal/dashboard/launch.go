package dashboard

import (
	"fmt"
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
}

func (d *Dashboard) launch(r *http.Request) (launch, error) {
	view := d.cluster.Node.View()
	card, layouts, err := d.cluster.Layouts(r, view)
	if err != nil {
		return launch{Problem: err.Error()}, nil
	}
	l := launch{Cluster: d.cluster.Overview(view), Model: d.cluster.Model(view.State, card), Layouts: layouts, Required: r.URL.Query()["node_ids"]}
	d.addPair(&l, r, view)
	return l, nil
}

func (l launch) Requires(node cluster.NodeID) bool { return slices.Contains(l.Required, string(node)) }

// Files says how much of the model a node has.
func (l launch) Files(node cluster.NodeID) string {
	switch held, _ := l.Copy(node, l.Card.Model); {
	case held.State == overview.Complete:
		return "on disk"
	case held.Bytes > 0:
		return fmt.Sprintf("%s on disk", overview.Size(held.Bytes))
	}
	return "to download"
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
