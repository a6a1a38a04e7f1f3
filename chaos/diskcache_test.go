//go:build clients

package chaos

import (
	"path/filepath"
	"strings"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

func TestALongPromptSurvivesAnUnloadAndARestartOnlyWithTheDiskCache(t *testing.T) {
	chat := rig.Counting(8)
	c := rig.OnLoopback(t)
	var nodes []*rig.Node
	for _, name := range []string{"a", "b", "c"} {
		nodes = append(nodes, c.Add(name))
		nodes[len(nodes)-1].Start("--disk-cache", "1GB")
		c.Settle()
	}
	a := nodes[0]
	blocks := func(n *rig.Node) []string {
		files, _ := filepath.Glob(filepath.Join(n.Home, "prefix_cache", "*", "*[0-9a-f]"))
		return files
	}
	survives := func(what string, ranks []*rig.Node, load func(), between func()) {
		count := func() (sum int) {
			for _, n := range ranks {
				sum += len(blocks(n))
			}
			return sum
		}
		before := count()
		chat.Messages[0].Content = what + strings.Repeat(". The tide turns at noon", 200) + ". Count."
		load()
		cold := a.Ask(chat)
		c.Await("the blocks to be written", func() bool { return count() == before+len(ranks)*((cold.Usage.PromptTokens-48)/256+1) })
		between()
		warm := a.Ask(chat)
		if rig.Check(t, warm.Differs(cold)); cold.CachedTokens != 0 || warm.CachedTokens < warm.Usage.PromptTokens-48 {
			t.Errorf("%s: %d and then %d of %d tokens were cached", what, cold.CachedTokens, warm.CachedTokens, warm.Usage.PromptTokens)
		}
		id, _ := a.AwaitReady()
		a.Delete(id)
	}

	survives("A pipeline, unloaded and turned round", nodes[:2], func() { a.Pin("first", rig.Model, nodes[:2], 0, 15, 30) }, func() {
		a.Delete("first")
		a.Pin("second", rig.Model, []*rig.Node{nodes[1], nodes[0]}, 0, 10, 30)
	})
	if !strings.Contains(rig.Model, ":") {
		tensor := func() {
			a.PlaceAs(api.Placement{Model: rig.Model, MinNodes: 3, Sharding: "Tensor"})
			a.AwaitReady()
		}
		survives("A tensor split, unloaded", nodes, tensor, func() {
			id, _ := a.AwaitReady()
			a.Delete(id)
			tensor()
		})
	}
	nodes[1].Stop()
	nodes[2].Stop()
	survives("One node, restarted", nodes[:1], func() { a.Place(1) }, func() {
		a.Stop()
		a.Start("--disk-cache", "1GB")
	})

	a.Stop()
	if a.Start(); len(blocks(a)) > 0 || a.Ask(chat).CachedTokens > 0 || len(blocks(a)) > 0 {
		t.Error("a node without the flag keeps KV on disk")
	}
}
