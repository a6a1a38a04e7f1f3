package chaos

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"exo/chaos/internal/hub"
	"exo/chaos/internal/rig"
)

func TestThreeNodesTakeAModelFromTheHubOnce(t *testing.T) {
	c, dir := rig.OnLoopback(t), rig.ModelDir(t, rig.Model)
	mirror, err := hub.Serve(rig.Model, dir)
	rig.Check(t, err)
	t.Cleanup(mirror.Close)
	weights, err := os.Stat(filepath.Join(dir, "model.safetensors"))
	rig.Check(t, err)
	// The mirror is also the proxy through which alone its name is known. It passes nothing on, so the
	// nodes' copies from each other cannot have gone through it.
	hubBehindProxy := []rig.Option{
		rig.Downloading(), rig.Env("HF_ENDPOINT", "http://hub.invalid"), rig.Env("HTTP_PROXY", mirror.URL), rig.Env("HF_TOKEN", "not-the-developers"),
	}
	var nodes []*rig.Node
	for _, name := range []string{"a", "b", "c"} {
		nodes = append(nodes, c.Start(name, hubBehindProxy...))
	}
	c.Settle()
	send := func(method, path, body string) []byte {
		reply, err := nodes[0].API.Send(method, path, []byte(body))
		rig.Check(t, err)
		return reply
	}
	completed := func() int {
		return bytes.Count(send(http.MethodGet, "/state/downloads", ""), []byte("DownloadCompleted"))
	}

	for _, n := range nodes {
		send(http.MethodPost, "/download/start", fmt.Sprintf(
			`{"targetNodeId": %q, "shardMetadata": {"PipelineShardMetadata": {"modelCard": {"modelId": %q}}}}`, n.ID, rig.Model))
	}
	mirror.Release()
	c.Await("every node has the model", func() bool { return completed() == len(nodes) })
	ratio := float64(mirror.Sent.Load()) / float64(weights.Size())
	if t.Logf("the hub sent %.4f times the weights", ratio); ratio > 1.02 {
		t.Fail()
	}

	send(http.MethodDelete, "/download/"+nodes[1].ID+"/"+rig.Model, "")
	c.Await("one copy has gone", func() bool { return completed() == len(nodes)-1 })
}

func TestAModelThatCannotStartIsRefusedBeforeItsWeights(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"} {
		rig.Check(t, os.Symlink(filepath.Join(rig.ModelDir(t, rig.Model), name), filepath.Join(dir, name)))
	}
	rig.Check(t, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte("{% for %}"), 0o600))
	mirror, err := hub.Serve(rig.Model, dir)
	rig.Check(t, err)
	t.Cleanup(mirror.Close)
	mirror.Release()
	n := rig.OnLoopback(t).Start("a", rig.Downloading(), rig.Env("HF_ENDPOINT", mirror.URL))

	pull := func(how string) {
		output, err := n.Command("pull", rig.Model).CombinedOutput()
		if err == nil || !bytes.Contains(output, []byte("its chat template cannot be used")) {
			t.Errorf("exo pull %s gives %v: %s", how, err, output)
		}
	}
	pull("through the node")
	n.Stop()
	pull("by itself")
	if sent := mirror.Sent.Load(); sent > 10<<20 {
		t.Errorf("the hub sent %d bytes", sent)
	}
}
