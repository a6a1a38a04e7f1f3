package chaos

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"exo/chaos/internal/hub"
	"exo/chaos/internal/rig"
)

func ownFile(n *rig.Node, name string) string {
	return filepath.Join(n.Home, "models", strings.ReplaceAll(rig.Model, "/", "--"), name)
}

// flipBit damages a node's weights where that makes the model talk nonsense.
func flipBit(t *testing.T, n *rig.Node) {
	t.Helper()
	const offset = 70_915_177
	weights, err := os.OpenFile(ownFile(n, "model.safetensors"), os.O_RDWR, 0)
	rig.Check(t, err)
	defer weights.Close()
	b := make([]byte, 1)
	_, err = weights.ReadAt(b, offset)
	rig.Check(t, err)
	_, err = weights.WriteAt([]byte{b[0] ^ 0x40}, offset)
	rig.Check(t, err)
}

func TestDamagedModelFilesAreNamedAndRepairedButNeverServed(t *testing.T) {
	c := rig.OnLoopback(t)
	mirror, err := hub.Serve(rig.Model, rig.ModelDir(t, rig.Model))
	rig.Check(t, err)
	t.Cleanup(mirror.Close)
	mirror.Release()
	online := c.Start("online", rig.Downloading(), rig.Env("HF_ENDPOINT", mirror.URL), rig.Env("HF_TOKEN", "not-the-developers"))
	pull := func() {
		t.Helper()
		if output, err := online.Command("pull", rig.Model).CombinedOutput(); err != nil {
			t.Fatalf("exo pull: %v: %s", err, output)
		}
	}
	pull()

	t.Log("a request has the weights repaired from the hub")
	flipBit(t, online)
	wantSense(t, online)
	online.AwaitLog(`model.safetensors is damaged: it does not match its hash`)

	t.Log("a pull has another node's copy repaired from its peer")
	offline := c.Start("offline", rig.Downloading(), rig.Env("EXO_OFFLINE", "true"))
	c.Settle()
	_, err = online.API.Send(http.MethodPost, "/download/start", fmt.Appendf(nil,
		`{"targetNodeId": %q, "shardMetadata": {"PipelineShardMetadata": {"modelCard": {"modelId": %q}}}}`, offline.ID, rig.Model))
	rig.Check(t, err)
	c.Await("both nodes have the model", func() bool {
		downloads, _ := online.API.Send(http.MethodGet, "/state/downloads", nil)
		return strings.Count(string(downloads), "DownloadCompleted") == 2
	})
	flipBit(t, offline)
	sent := mirror.Sent.Load()
	pull()
	offline.AwaitLog(`has a sound model.safetensors`)
	if more := mirror.Sent.Load() - sent; more > 0 {
		t.Errorf("the hub sent %d bytes that a peer had", more)
	}

	t.Log("with no source, the file and the remedy are named")
	online.Stop()
	offline.Stop()
	rig.Check(t, os.Truncate(ownFile(offline, "tokenizer_config.json"), 2000))
	offline.Start()
	_, err = offline.API.Complete(capitalOfFrance)
	if text := fmt.Sprint(err); !strings.Contains(text, "tokenizer_config.json is damaged") || !strings.Contains(text, "exo pull") {
		t.Errorf("got %v", err)
	}
	if strings.Contains(offline.Log(), "runner started") {
		t.Error("a runner was started on the damaged folder")
	}

	t.Log("the node repairs it by itself once a peer has the file")
	online.Start()
	offline.AwaitLog(`has a sound tokenizer_config.json`)
}

func TestANodeRefusesAnEventLogThatHasLostItsEnd(t *testing.T) {
	c := rig.OnLoopback(t)
	n := c.Start("a")
	c.Settle()
	n.Delete(n.Place(1))
	n.Stop()
	folder := filepath.Join(n.Home, "event_log", "cluster")
	logs, err := filepath.Glob(filepath.Join(folder, "*.log"))
	rig.Check(t, err)
	newest, err := os.Stat(logs[len(logs)-1])
	rig.Check(t, err)
	rig.Check(t, os.Truncate(logs[len(logs)-1], newest.Size()/2))

	if status := n.Run(); status == 0 || !strings.Contains(n.Log(), folder+": it is damaged") {
		t.Fatalf("status %d: %s", status, n.Log())
	}
	rig.Check(t, os.Rename(folder, folder+".damaged"))
	n.Start()
}
