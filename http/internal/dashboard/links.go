package dashboard

import (
	"net/http"

	"exo/core"
	"exo/http/overview"
)

// LinkForms returns the instance links, plus an empty one for the form that makes a new link.
func (s liveData) LinkForms() []overview.InstanceLink {
	if len(s.Instances) < 2 {
		return nil
	}
	return append(s.InstanceLinks, overview.InstanceLink{})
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
