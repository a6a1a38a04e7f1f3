package placement

import (
	"fmt"
	"strings"
	"testing"

	"exo/core/cluster"
)

// With no measurements and no reserves, the answers are those that Python exo's rules work out to.
func TestWorkedExamples(t *testing.T) {
	guided := changed(model(60, 30), func(c *cluster.Card) { c.UsesCFG = true })
	wide := func(gibs int64) cluster.Card {
		return changed(model(40, gibs), func(c *cluster.Card) {
			c.HiddenSize = 4096
			c.Dimensions = []cluster.Dimension{{Name: "channels", Size: 4096, Group: 1, Rule: cluster.Evenly}, {Name: "KV heads", Size: 8, Group: 1, Rule: cluster.Repeated}}
		})
	}
	holding := func(i int, bytes int64) []Node {
		return changed(mesh(24, 20, 16), func(n *[]Node) { (*n)[i].OnDisk = bytes })
	}
	for _, c := range []struct {
		example  int
		card     cluster.Card
		tensor   bool
		nodes    []Node
		minNodes int
		want     string
	}{
		{1, model(28, 60), false, mesh(48, 16), 2, "A[0,21) B[21,28)"},
		{2, model(61, 100), false, mesh(64, 64), 2, "A[0,31) B[31,61)"},
		{3, model(80, 150), false, mesh(96, 48, 24), 3, "A[0,46) B[46,69) C[69,80)"},
		{4, model(10, 20), false, mesh(8, 8, 8), 3, "A[0,4) B[4,7) C[7,10)"},
		{5, model(6, 6), false, mesh(100, 2, 2), 3, "A[0,4) B[4,5) C[5,6)"},
		{6, model(6, 50), false, mesh(100, 2, 2), 3, "error: a layer takes about 8.3 GiB"},
		{7, model(5, 20), false, mesh(10, 10), 2, "error: no split into whole layers"},
		{8, model(3, 4), false, mesh(8, 8, 8, 8), 4, "error: at most 3 stages"},
		{9, model(11, 11), false, mesh(15, 7), 2, "A[0,8) B[8,11)"},
		{10, guided, false, mesh(24, 16, 16, 24), 4, "A[0,36) B[36,60) C[36,60) D[0,36)"},
		{10, guided, false, mesh(24, 16, 16, 8), 4, "error: 8.0 GiB on D"},
		{11, guided, false, mesh(24, 16, 8), 3, "A[0,30) B[30,50) C[50,60)"},
		{12, wide(18), false, mesh(24, 20, 16), 1, "A[0,40)"},
		{12, wide(18), false, holding(1, 18*gib/4), 1, "B[0,40)"},
		{12, wide(18), false, mesh(24, 20, 16), 3, "A[0,16) B[16,29) C[29,40)"},
		{13, wide(30), false, mesh(24, 20, 16), 1, "A[0,22) B[22,40)"},
		{13, wide(30), false, holding(2, 30*gib), 1, "A[0,24) C[24,40)"},
		{14, wide(61), false, mesh(24, 20, 16), 1, "error: 1.0 GiB short"},
		{15, wide(18), true, mesh(24, 20, 16), 1, "A[0,40)"},
		{16, wide(50), true, mesh(24, 20, 16), 1, "error: 4096 channels, which 3 nodes cannot share"},
		{16, wide(50), true, mesh(24, 20, 16, 8), 1, "error: D is 5.8 GiB short"},
	} {
		plan, err := Place(Request{Card: c.card, Options: cluster.Options{Tensor: c.tensor}, MinNodes: c.minNodes}, c.nodes)
		var got []string
		for _, shard := range plan.Shards {
			got = append(got, fmt.Sprintf("%s[%d,%d)", shard.Node, shard.StartLayer, shard.EndLayer))
		}
		cause, refused := strings.CutPrefix(c.want, "error: ")
		if refused && err != nil && strings.Contains(err.Error(), cause) {
			continue
		}
		if strings.Join(got, " ") != c.want || plan.Tensor {
			t.Errorf("example %d: got %v (%v), want %s", c.example, got, err, c.want)
		}
	}
}
