package http

import (
	"testing"

	"exo/core/cluster"
)

func TestStateShowsEachMachine(t *testing.T) {
	node := twoNodes()
	a, b := &node.view.Nodes[0], &node.view.Nodes[1]
	a.Usage = &cluster.Usage{GPUUsage: 250, MilliCelsius: 41500, Milliwatts: 12000}
	a.Status.Profile.Interfaces = []cluster.Interface{{Name: "eth0", IP: "10.0.0.1", Kind: cluster.Ethernet, Megabits: 2500}, {Name: "lo", IP: "::1"}}
	a.Status.Profile.Bridge, b.Status.Profile.Bridge = &cluster.Bridge{Service: "Bridge", Enabled: true}, &cluster.Bridge{Enabled: true}
	a.Status.Profile.Thunderbolt = []cluster.RDMAPort{{Domain: "1", Peer: "2"}, {Domain: "3", Peer: "4"}}
	b.Status.Profile.Thunderbolt = []cluster.RDMAPort{{Domain: "2", Peer: "1"}, {Domain: "4", Peer: "3"}}
	node.view.Nodes[2].Status.Profile.Device = "none: --no-worker is set"

	wantJSON(t, node.call(t, "GET", "/state", "", 200),
		"nodeSystem", `{"a": {"gpuUsage": 0.25, "temp": 41.5, "sysPower": 12, "pcpuUsage": 0, "ecpuUsage": 0}}`,
		"nodeNetwork.a.interfaces.0.interfaceType", `"ethernet"`, "nodeNetwork.a.interfaces.0.linkSpeedMbps", "2500",
		"nodeNetwork.a.interfaces.1.interfaceType", `"unknown"`,
		"nodeThunderboltBridge.a", `{"exists": true, "enabled": true, "serviceName": "Bridge"}`,
		"thunderboltBridgeCycles", `[["a", "b"]]`, "nodeDevices.c", `"none: --no-worker is set"`)
}
