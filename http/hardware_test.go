package http

import (
	"testing"

	"exo/core/wire"
)

func TestStateShowsEachMachine(t *testing.T) {
	node := cluster()
	a, b := &node.view.Nodes[0], &node.view.Nodes[1]
	a.Usage = &wire.Usage{GPUUsage: 250, MilliCelsius: 41500, Milliwatts: 12000}
	a.Reading.Profile.Interfaces = []wire.Interface{{Name: "eth0", IP: "10.0.0.1", Kind: wire.Ethernet, Megabits: 2500}, {Name: "lo", IP: "::1"}}
	a.Reading.Profile.Bridge, b.Reading.Profile.Bridge = &wire.Bridge{Service: "Bridge", Enabled: true}, &wire.Bridge{Enabled: true}
	a.Reading.Profile.Thunderbolt = []wire.RDMAPort{{Domain: "1", Peer: "2"}, {Domain: "3", Peer: "4"}}
	b.Reading.Profile.Thunderbolt = []wire.RDMAPort{{Domain: "2", Peer: "1"}, {Domain: "4", Peer: "3"}}
	node.view.Nodes[2].Reading.Profile.Device = "none: --no-worker is set"

	wantJSON(t, node.call(t, "GET", "/state", "", 200),
		"nodeSystem", `{"a": {"gpuUsage": 0.25, "temp": 41.5, "sysPower": 12, "pcpuUsage": 0, "ecpuUsage": 0}}`,
		"nodeNetwork.a.interfaces.0.interfaceType", `"ethernet"`, "nodeNetwork.a.interfaces.0.linkSpeedMbps", "2500",
		"nodeNetwork.a.interfaces.1.interfaceType", `"unknown"`,
		"nodeThunderboltBridge.a", `{"exists": true, "enabled": true, "serviceName": "Bridge"}`,
		"thunderboltBridgeCycles", `[["a", "b"]]`, "nodeDevices.c", `"none: --no-worker is set"`)
}
