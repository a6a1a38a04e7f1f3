//go:build root && linux

package chaos

import (
	"path/filepath"
	"testing"

	"exo/chaos/internal/hub"
	"exo/chaos/internal/rig"
)

func TestEachStageFetchesItsOwnFilesAndTheDifferenceLater(t *testing.T) {
	const files = 7
	c, dir := rig.OnLoopback(t), t.TempDir()
	rig.Check(t, hub.Shard(rig.ModelDir(t, rig.Model), dir, 5))
	mirror, err := hub.Serve(rig.Model, dir)
	rig.Check(t, err)
	t.Cleanup(mirror.Close)
	mirror.Release()
	start := func(name string) *rig.Node {
		n := c.Start(name, rig.Downloading(), rig.Env("HF_ENDPOINT", mirror.URL), rig.Env("HF_TOKEN", "not-the-developers"))
		c.Settle()
		n.AwaitMeasured()
		return n
	}
	held := func(n *rig.Node) int {
		paths, err := filepath.Glob(filepath.Join(n.Home, "models", "*", "*.safetensors"))
		rig.Check(t, err)
		return len(paths)
	}

	a, b := start("a"), start("b")
	id := a.Place(2)
	a.AwaitReady()
	split := wantSense(t, a)
	if both := held(a) + held(b); both < files || both > files+1 { // One file may lie across the cut.
		t.Errorf("of %d files, the nodes hold %d and %d", files, held(a), held(b))
	}

	a.Delete(id)
	sent := mirror.Sent.Load()
	a.Place(1)
	_, whole := a.AwaitReady()
	rig.Check(t, wantSense(t, b).Differs(split))
	if got, more := held(c.Holder(whole.Ranks[0])), mirror.Sent.Load()-sent; got != files || more > 0 {
		t.Errorf("the one node holds %d of %d files, and the hub has sent %d bytes more", got, files, more)
	}
}
