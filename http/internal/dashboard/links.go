package dashboard

import (
	"net/http"

	"exo/core"
	"exo/http/overview"
)

// LinkForms are the links, and an empty one if there are instances enough to make another.
func (s scene) LinkForms() []overview.InstanceLink {
	if len(s.Instances) < 2 {
		return nil
	}
	return append(s.InstanceLinks, overview.InstanceLink{})
}

// A pair is a way to launch two instances and link them.
type pair struct {
	Prefill, Decode overview.Instance
	Sides           [][]slice
}

func (d *Dashboard) offerPair(l *launch, r *http.Request, view core.View) {
	if !d.cluster.Disaggregation || !l.Chats() {
		return
	}
	card, prefill, decode, err := d.cluster.PreviewPair(r, view)
	if err != nil {
		l.Obstacles = append(l.Obstacles, overview.Obstacle{Way: "Prefill and decode apart", Reason: err.Error()})
		return
	}
	l.Pair = &pair{Prefill: overview.Layout(card, prefill), Decode: overview.Layout(card, decode)}
	l.Pair.Sides = [][]slice{barOf(l.Cluster, l.Pair.Prefill), barOf(l.Cluster, l.Pair.Decode)}
}
