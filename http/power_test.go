package http

import (
	"testing"

	"exo/core"
	"exo/core/wire"
)

func TestABenchmarkReportsThePowerOfTheNodesThatMeasureIt(t *testing.T) {
	node := answering()
	node.view = core.View{Self: "a", State: wire.State{Members: []wire.Member{{Node: "a"}, {Node: "b"}}}, Nodes: []core.NodeView{
		{Member: wire.Member{Node: "a"}, Usage: &wire.Usage{Milliwatts: 40_000}}, {Member: wire.Member{Node: "b"}, Usage: &wire.Usage{}},
	}}
	body := node.call(t, "POST", "/bench/chat/completions", chat(""), 200)
	if watts := at(t, body, "power_usage.total_avg_sys_power_watts").(float64); watts < 39.9 || watts > 40.1 || len(at(t, body, "power_usage.nodes").([]any)) != 1 {
		t.Errorf("got %v", at(t, body, "power_usage"))
	}
}
