package dashboard

import (
	"net/http"
	"slices"

	"exo/core/cluster"
	"exo/http/overview"
)

// keyless describes the callers that have no named key.
var keyless = map[string]string{
	cluster.LocalCaller: "On a node, without a key", cluster.NetworkCaller: "On the network, without a key", cluster.ClusterKeyCaller: "The cluster key's API key",
}

type keyList struct {
	Keys []keyRow
	// Others are the keyless callers and the revoked keys that have used something.
	Others []overview.KeyUsage
	// Silent names the nodes whose counts are missing.
	Silent []string
}

type keyRow struct {
	overview.Key
	Used overview.KeyUsage
}

func (d *Dashboard) keys(r *http.Request) (list keyList, _ error) {
	usage, err := d.cluster.Usage(r.Context())
	view := d.cluster.Node.View()
	for _, key := range overview.Keys(view) {
		row := keyRow{Key: key}
		if i := slices.IndexFunc(usage.Keys, func(u overview.KeyUsage) bool { return u.Name == key.Name }); i >= 0 {
			row.Used, usage.Keys = usage.Keys[i], slices.Concat(usage.Keys[:i], usage.Keys[i+1:])
		}
		list.Keys = append(list.Keys, row)
	}
	for _, other := range usage.Keys {
		if label, ok := keyless[other.Name]; ok {
			other.Name = label
		} else {
			other.Name += ", revoked"
		}
		if other.Requests > 0 {
			list.Others = append(list.Others, other)
		}
	}
	for _, node := range usage.Silent {
		list.Silent = append(list.Silent, view.NodeName(node))
	}
	return list, err
}
