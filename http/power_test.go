package http

import (
	"testing"

	"exo/core"
	"exo/core/cluster"
)

func TestABenchmarkReportsThePowerOfTheNodesThatMeasureIt(t *testing.T) {
	node := answering()
	node.view = core.View{Self: "a", State: cluster.State{Members: []cluster.Member{{Node: "a"}, {Node: "b"}}}, Nodes: []core.NodeView{
		{Member: cluster.Member{Node: "a"}, Usage: &cluster.Usage{Milliwatts: 40_000}}, {Member: cluster.Member{Node: "b"}, Usage: &cluster.Usage{}},
	}}
	body := node.call(t, "POST", "/bench/chat/completions", chat(""), 200)
	if watts := at(t, body, "power_usage.total_avg_sys_power_watts").(float64); watts < 39.9 || watts > 40.1 || len(at(t, body, "power_usage.nodes").([]any)) != 1 {
		t.Errorf("got %v", at(t, body, "power_usage"))
	}
}
