package menu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"exo/core"
	"exo/http/overview"
)

func twoNodes() overview.Cluster {
	return overview.Cluster{
		Self: "bb",
		Nodes: []overview.Node{
			{ID: "aa", Name: "mini", MemoryBytes: 16 << 30, MemoryUsedBytes: 3 << 29},
			{ID: "bb", Name: "studio", MemoryBytes: 64 << 30, MemoryUsedBytes: 20 << 30},
		},
		Instances: []overview.Instance{{ID: "one", Model: "org/tiny", State: core.Ready, Activity: "idle", PredictedTokensPerSecond: 41.6, Shards: []overview.Shard{{Node: "aa"}}}},
	}
}

func connected(view overview.Cluster) Menu { return Of(State{Phase: Connected, View: view}) }

func text(items []Item) (lines string) {
	for _, item := range items {
		lines += item.Label + "\n"
		for _, child := range item.Children {
			lines += "        " + child.Label + "\n"
		}
	}
	return lines
}

func TestTheMenuOfABusyCluster(t *testing.T) {
	view := twoNodes()
	view.Nodes[1].Drained = true
	view.Instances = append(view.Instances, overview.Instance{ID: "two", Model: "org/big", State: core.Starting, Activity: "loading", Progress: new(0.25)})
	view.Copies = []overview.Copy{
		{Node: "aa", Model: "org/tiny", State: overview.Complete},
		{Node: "aa", Model: "org/vast", State: overview.Downloading, Bytes: 3, TotalBytes: 4, BytesPerSecond: 50 << 20},
		{Node: "bb", Model: "org/vast", State: overview.Downloading},
	}
	view.Nearby = []overview.Neighbour{{Name: "laptop", Addr: "192.0.2.7:52414"}}
	view.Warnings = []overview.Warning{{Severity: overview.Degraded, Message: "mini has only 1.0 GiB of disk left for models."}}
	view.Incidents = []overview.Incident{{Kind: core.MasterChanged, Node: "aa"}, {Kind: core.NodeLost, Node: "aa", Summary: "mini stopped answering", Ending: "back after 12 s"}}
	const want = `Working · 2 nodes
mini has only 1.0 GiB of disk left for models.

Open the dashboard
Open a chat
Copy the API address

Nodes
    studio (this computer) · 20.0 GiB of 64.0 GiB used · not lent
    mini · 1.5 GiB of 16.0 GiB used
Models
    tiny · about 42 tok/s
        idle · one node
        Unload
    big · starting, 25%
        loading · not placed
        Unload
Downloads
    vast on mini · 75% at 50 MiB/s
    vast on studio · 0 KiB at 0 KiB/s
Nearby, not in this cluster
    laptop · 192.0.2.7:52414
Latest incident
    mini stopped answering
    back after 12 s

Copy the invitation 123-456-789
Join a cluster…
Lend this computer again

Settings
Open the log
Start at login
Uninstall…
Quit and stop the node
`
	if got := text(Of(State{Phase: Connected, View: view, Invitation: "123-456-789", OwnsNode: true}).Items); got != want {
		t.Errorf("the menu is:\n%s", got)
	}
}

func TestTheIconShowsWhatIsMostUrgent(t *testing.T) {
	view := twoNodes()
	for i, step := range []struct {
		change func()
		want   Status
	}{
		{func() {}, Idle},
		{func() { view.Incidents = []overview.Incident{{Kind: core.NodeLost, Outcome: core.StillOngoing}} }, Idle},
		{func() { view.Warnings = []overview.Warning{{Severity: overview.Degraded}} }, Idle},
		{func() { view.Copies = []overview.Copy{{State: overview.Downloading}} }, Working},
		{func() { view.Copies, view.Instances[0].Running = nil, 1 }, Working},
		{func() { view.Incidents[0].Kind = core.InstanceFailed }, Recovering},
		{func() { view.Warnings[0].Severity = overview.Broken }, NeedsAttention},
		{func() { view.Warnings, view.Incidents[0].Outcome, view.Instances[0].Running = nil, core.Recovered, 0 }, Idle},
	} {
		if step.change(); connected(view).Status != step.want {
			t.Errorf("step %d: the menu says %q", i, connected(view).Headline)
		}
	}
}

func TestWithoutANodeNothingOfTheClusterIsShown(t *testing.T) {
	for phase, want := range map[Phase]Status{Starting: Working, Reconnecting: Recovering, Unreachable: NeedsAttention, Stopped: NeedsAttention, Quitting: Working} {
		m := Of(State{Phase: phase, View: twoNodes()})
		if shown := text(m.Items); m.Status != want || strings.Contains(shown, "tiny") || strings.Contains(shown, "Start the node") != (phase == Stopped) {
			t.Errorf("in phase %d, the status is %d and the menu:\n%s", phase, m.Status, shown)
		}
	}
}

func TestNamesAndListsAreBounded(t *testing.T) {
	view := twoNodes()
	view.Nodes[0].Name = "a\nQuit\u202e\x00\xff"
	view.Warnings = []overview.Warning{{Severity: overview.Broken, Message: strings.Repeat("word ", 1000)}}
	for i := range 100 {
		view.Nearby = append(view.Nearby, overview.Neighbour{Name: fmt.Sprint(i, strings.Repeat("長", 200))})
	}
	items := connected(view).Items
	shown := text(items)
	if !strings.Contains(shown, "    a Quit��� · ") || !strings.Contains(shown, "and 95 more") || len(items) > 35 ||
		slices.ContainsFunc(items, func(i Item) bool { return len([]rune(i.Label)) > lineWidth }) {
		t.Errorf("the menu is:\n%s", shown)
	}
}

func TestARowKeepsItsAction(t *testing.T) {
	before, view := connected(twoNodes()).Items, twoNodes()
	if view.Nodes[0].MemoryUsedBytes *= 2; !SameShape(before, connected(view).Items) {
		t.Error("a new figure rebuilds the menu")
	}
	if view.Instances[0].ID = "two"; SameShape(before, connected(view).Items) {
		t.Error("another instance takes over a row that unloads")
	}
}
