package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/manage"
	"exo/http/overview"
)

// A launch is a model with the ways to place it. One that cannot be looked up has only a Problem.
type launch struct {
	overview.Cluster
	manage.Model
	Problem  string
	Required []string
	Ways     []way
	Pair     *pair
	Refusals []refusal
}

type way struct {
	overview.Instance
	// Posted is the instance as POST /instance takes it.
	Posted string
}

func wayOf(card cluster.Card, p manage.Preview) way {
	return way{overview.Layout(card, p.Assignment), string(jsonio.Marshal(p.Instance))}
}

type refusal struct{ Way, Reason string }

func (d *Dashboard) launch(r *http.Request) (launch, error) {
	view := d.cluster.Node.View()
	card, previews, err := d.cluster.Previews(r, view)
	if err != nil {
		return launch{Problem: err.Error()}, nil
	}
	l := launch{Cluster: d.cluster.Overview(view), Model: d.cluster.Model(view.State, card), Required: r.URL.Query()["node_ids"]}
	for _, p := range previews {
		if p.Err != nil {
			l.refuse(p)
			continue
		}
		next := wayOf(card, p)
		// On one node every way is the same way.
		if !slices.ContainsFunc(l.Ways, func(w way) bool { return w.Split() == next.Split() }) {
			l.Ways = append(l.Ways, next)
		}
	}
	d.offerPair(&l, r, view)
	slices.SortStableFunc(l.Ways, func(a, b way) int {
		return cmp.Or(cmp.Compare(b.PredictedTokensPerSecond, a.PredictedTokensPerSecond), len(a.Shards)-len(b.Shards))
	})
	return l, nil
}

func (l *launch) refuse(p manage.Preview) {
	name := p.Sharding
	if p.InstanceMeta == "MlxJaccl" {
		if !slices.ContainsFunc(l.Nodes, func(n overview.Node) bool { return n.Backend == cluster.Metal }) {
			return // Only Macs have RDMA.
		}
		name += " by RDMA"
	}
	if !slices.ContainsFunc(l.Refusals, func(r refusal) bool { return r.Reason == p.Err.Error() }) {
		l.Refusals = append(l.Refusals, refusal{name, p.Err.Error()})
	}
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
