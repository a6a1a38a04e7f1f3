package core

import (
	"fmt"
	"strings"
	"testing"

	"exo/core/cluster"
)

func TestBridgeLoops(t *testing.T) {
	for _, test := range []struct{ bridged, cables, want string }{
		{"ab", "ab", "[]"},
		{"abc", "ab bc", "[]"},
		{"ab", "ab ab", "[[a b]]"},
		{"abcd", "ab bc ca cd", "[[a b c]]"},
		{"ab", "ab bc ca", "[]"},
		{"abcde", "de de ab bc ca", "[[a b c] [d e]]"},
	} {
		var view View
		for _, name := range "edcba" {
			profile := cluster.Profile{Bridge: &cluster.Bridge{Enabled: strings.ContainsRune(test.bridged, name)}}
			for i, cable := range strings.Fields(test.cables) {
				if end := strings.IndexRune(cable, name); end >= 0 {
					profile.Thunderbolt = append(profile.Thunderbolt, cluster.RDMAPort{Domain: fmt.Sprint(i, end), Peer: fmt.Sprint(i, 1-end)})
				}
			}
			view.Nodes = append(view.Nodes, NodeView{Member: cluster.Member{Node: cluster.NodeID(name)}, Status: cluster.NodeStatus{Profile: profile}})
		}
		if got := fmt.Sprint(view.BridgeLoops()); got != test.want {
			t.Errorf("bridges on %s, cables %s: got %s, want %s", test.bridged, test.cables, got, test.want)
		}
	}
}
