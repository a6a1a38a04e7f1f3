//go:build clients

package chaos

import (
	"regexp"
	"slices"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

// All nodes of a test share a host name.
func TestDashboardNamesANodeOneWayAndSaysHowItWent(t *testing.T) {
	c := rig.OnLoopback(t)
	nodes := startNodes(c, 3, rig.Args("--no-worker"))
	master := c.Settle()
	nodes = slices.DeleteFunc(nodes, func(n *rig.Node) bool { return n == master })
	page := browser.Open(t, nodes[0].API.URL+"/#/cluster")
	nameOf := func(n *rig.Node) string { return regexp.QuoteMeta(page.See("#node-"+n.ID+" .name", "-"+n.ID[:4]+"$")) }
	survivor, stopped, killed := nameOf(nodes[0]), nameOf(master), nameOf(nodes[1])

	master.Stop()
	if ending := page.See(".timeline :is(.node_left, .node_lost) strong", "^"+stopped); !regexp.MustCompile("shut down$").MatchString(ending) {
		t.Errorf("the timeline says %q", ending)
	}
	c.Settle()
	nodes[1].Kill()
	page.See(".timeline strong", "^"+killed+" stopped answering")
	page.See(".device .name", "^"+survivor+"$")
	page.Click("nav a", "Access")
	page.See("#member-"+nodes[1].ID, killed+".*offline")
}
