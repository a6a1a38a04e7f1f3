package overview

import (
	"slices"
	"strings"
	"testing"

	"exo/core"
	"exo/core/cluster"
)

// twoMacs are joined by one Thunderbolt 5 cable, with RDMA working, and share a model.
func twoMacs() Facts {
	mac := func(id, other cluster.NodeID, ip, otherIP string) core.NodeView {
		ports := []cluster.RDMAPort{{Device: "rdma_en3", Domain: string(id), Peer: string(other), Speed: "80 Gb/s"}}
		return core.NodeView{Member: cluster.Member{Node: id}, Master: "a", Status: cluster.NodeStatus{
			Profile: cluster.Profile{
				Name: "studio", Machine: "Mac15,14", OSVersion: "26.2", Release: "1", Backend: cluster.Metal, RDMAEnabled: true,
				RDMA: ports, Thunderbolt: slices.Clone(ports), Interfaces: []cluster.Interface{{Name: "en0", IP: ip, Kind: cluster.Ethernet}},
			},
			Links: []cluster.Link{{Peer: other, Addr: otherIP + ":52414"}},
		}}
	}
	members := []cluster.Member{{Node: "a"}, {Node: "b"}}
	return Facts{Keyed: true, View: core.View{
		Self: "a", Settled: true, Nodes: []core.NodeView{mac("a", "b", "10.0.0.1", "10.0.0.2"), mac("b", "a", "10.0.0.2", "10.0.0.1")},
		State: cluster.State{
			Members: members, Records: []cluster.Record{{ID: "i", Spec: &cluster.InstanceSpec{Card: cluster.Card{Model: "org/m"}}}},
			Instances: []cluster.Instance{{ID: "i", Assignment: &cluster.Assignment{Shards: []cluster.Shard{{Member: members[0]}, {Member: members[1]}}}}},
		},
	}}
}

func TestAHealthyClusterHasNoWarnings(t *testing.T) {
	if c := Of(twoMacs()); len(c.Warnings) > 0 || c.Links[0].Kind != "rdma" || c.Name("b") != "studio-b" || c.Nodes[0].Shape != "studio" {
		t.Errorf("got %+v", c)
	}
}

func TestEachProblemGetsOneWarningThatNamesItsFix(t *testing.T) {
	type status = *cluster.NodeStatus
	for _, trouble := range []struct {
		code, says string
		cause      func(f *Facts, a, b status)
	}{
		{"no_key", "--open is set on studio", func(f *Facts, _, _ status) {
			f.View.Admitted = []core.Admission{{NodeRecord: cluster.NodeRecord{Name: "studio", Open: true}}}
		}},
		{"nearby", "exo invite", func(f *Facts, _, _ status) { f.Nearby = []Neighbour{{Name: "laptop"}} }},
		{"no_room", "exo unload i", func(f *Facts, _, _ status) {
			f.View.State.Instances[0] = cluster.Instance{ID: "i", Reason: cluster.NoCapacity, Message: "it fits nowhere: 1 GiB short"}
		}},
		{"parked", "it failed", func(f *Facts, _, _ status) {
			f.View.State.Instances[0] = cluster.Instance{ID: "i", Parked: true, Message: "it failed"}
		}},
		{"download_failed", "exo pull org/x", func(_ *Facts, _, b status) {
			b.DownloadFailures = []cluster.DownloadFailure{{Model: "org/x", Err: "404"}}
		}},
		{"low_disk", "exo rm", func(_ *Facts, _, b status) {
			b.Inventory = cluster.Inventory{DiskTotal: 1 << 40, DiskAvailable: 1 << 20}
		}},
		{"damaged_file", "On studio-b, /m/w is damaged: it is empty", func(_ *Facts, _, b status) {
			b.Inventory.Damage = []cluster.Damage{{Model: "org/x", Dir: "/m", Path: "w", Reason: "it is empty"}}
		}},
		{"log_unwritable", "studio-b cannot write", func(f *Facts, _, _ status) { f.View.Nodes[1].DiskError = "no space left" }},
		{"peer_unreachable", "UDP", func(f *Facts, _, _ status) {
			f.Problems = []PeerProblem{{Addr: "x:1", Reason: "it cannot be reached (timeout): check"}}
		}},
		{"peer_incompatible", "Give both", func(f *Facts, _, _ status) {
			f.Problems = []PeerProblem{{Addr: "x:1", Reason: "it is in another namespace: give both the same", Incompatible: true}}
		}},
		{"split_cluster", "follows master z", func(f *Facts, _, _ status) {
			f.View.Nodes = append(f.View.Nodes, core.NodeView{Member: cluster.Member{Node: "y"}, Master: "z"})
		}},
		{"missing_link", "studio-a has no link to studio-b", func(_ *Facts, a, b status) { a.Links, b.Links = nil, nil }},
		{"split_over_wifi", "Ethernet", func(_ *Facts, a, b status) {
			a.Profile.RDMA, a.Profile.Thunderbolt, b.Profile.Thunderbolt, a.Profile.Interfaces[0].Kind = nil, nil, nil, cluster.WiFi
		}},
		{"no_workers", "--no-worker", func(_ *Facts, a, b status) { a.Profile.Backend, b.Profile.Backend = "", "" }},
		{"gpu_unused", "studio-b has a GPU that GGUF models do not use: no glslc", func(f *Facts, _, b status) {
			f.View.State.Records[0].Spec.Card.Format, b.Profile.Llama.Problem = cluster.GGUF, "no glslc"
		}},
		{"mixed_releases", "1 on studio-a, 2 on studio-b", func(_ *Facts, _, b status) { b.Profile.Release = "2" }},
		{"mixed_macos", "26.3 on studio-b", func(_ *Facts, _, b status) { b.Profile.OSVersion = "26.3" }},
		{"rdma_off", "rdma_ctl enable", func(_ *Facts, _, b status) { b.Profile.RDMAEnabled, b.Profile.RDMA = false, nil }},
		{"rdma_wrong_port", "beside Ethernet", func(_ *Facts, _, b status) { b.Profile.Thunderbolt[0].Device = "rdma_en2" }},
		{"rdma_port_down", "sudo exo rdma", func(_ *Facts, _, b status) { b.Profile.RDMA = nil }},
		{"bridge_loop", `-setnetworkserviceenabled 'Tom'\''s Bridge' off`, func(_ *Facts, a, b status) {
			a.Profile.Thunderbolt = append(a.Profile.Thunderbolt, cluster.RDMAPort{Domain: "a2", Peer: "b2"})
			b.Profile.Thunderbolt = append(b.Profile.Thunderbolt, cluster.RDMAPort{Domain: "b2", Peer: "a2"})
			a.Profile.Bridge = &cluster.Bridge{Service: "Tom's Bridge", Enabled: true}
			b.Profile.Bridge = a.Profile.Bridge
		}},
	} {
		facts := twoMacs()
		trouble.cause(&facts, &facts.View.Nodes[0].Status, &facts.View.Nodes[1].Status)
		got := Of(facts).Warnings
		if len(got) != 1 || got[0].Code != trouble.code || got[0].Fix == "" || !strings.Contains(got[0].Message+got[0].Fix+got[0].Command, trouble.says) {
			t.Errorf("%s: got %+v", trouble.code, got)
		}
	}
}
