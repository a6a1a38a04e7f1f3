//go:build clients

package chaos

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"image/png"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/hub"
	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

// tinyImages is a folder that tiny_images.py has filled.
type tinyImages string

func makeTinyImages(t *testing.T) tinyImages {
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), mfluxPython(t), "-B", "../native/python/tests/images/tiny_images.py", dir)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return tinyImages(dir)
}

func TestImageModels(t *testing.T) {
	models := makeTinyImages(t)
	// Stock MLX computes on one core, so the longest runs beside the others.
	t.Run("ThroughTheSDK", func(t *testing.T) {
		t.Parallel()
		models.testSDK(t)
	})
	t.Run("OnClusters", func(t *testing.T) {
		t.Parallel()
		t.Run("AKilledRunnerGivesTheSamePictures", models.testRecovery)
		t.Run("TwoPipelinesOfTwoStagesFromTheHub", models.testBranches)
		t.Run("InTheDashboard", models.testDashboard)
	})
}

// mfluxPython has exo install mflux, by showing it the least that passes for an image model.
func mfluxPython(t *testing.T) string {
	dir := t.TempDir()
	const tensor = `{"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}`
	header := fmt.Sprintf(`{"img_in.weight": %[1]s, "txt_norm.weight": %[1]s, "transformer_blocks.0.x": %[1]s}`, tensor)
	weights := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+"........"...)
	for _, folder := range []string{"transformer", "vae", "text_encoder", "tokenizer"} {
		rig.Check(t, os.MkdirAll(filepath.Join(dir, "tiny--empty", folder), 0o755))
		rig.Check(t, os.WriteFile(filepath.Join(dir, "tiny--empty", folder, "0.safetensors"), weights, 0o644))
	}
	c := rig.OnLoopback(t)
	node := c.Start("installer", tinyImages(dir).holder()...)
	node.PlaceAs(api.Placement{Model: "tiny/empty", MinNodes: 1})
	node.AwaitLog("runner started")
	var args []string
	c.Await("the runner's command line", func() bool { args = proc.Args(node.Runner()); return slices.Contains(args, "mflux") })
	node.Stop()
	return args[0]
}

func (dir tinyImages) holder() []rig.Option {
	return []rig.Option{rig.Args("--image-models"), rig.Env("EXO_MODELS_READ_ONLY_DIRS", string(dir))}
}

// The second holder copies each model from the first, and the node that is called has no image models.
func (dir tinyImages) testSDK(t *testing.T) {
	python, c := rig.PythonWith(t, "sdk/requirements.txt"), rig.OnLoopback(t)
	a := c.Start("a", dir.holder()...)
	b := c.Start("b", rig.Env("EXO_ENABLE_IMAGE_MODELS", "true"))
	front := c.Start("front", rig.Args("--trace"))
	c.Settle()
	front.AwaitMeasured()

	pytest := exec.CommandContext(t.Context(), python, "-B", "-m", "pytest", "sdk/images.py", "-qx", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider")
	pytest.Env = append(os.Environ(), "EXO_URL="+front.API.URL, "EXO_API_KEY=none", "EXO_TINY_IMAGES="+string(dir), "NO_PROXY=127.0.0.1")
	pytest.Stdout, pytest.Stderr = t.Output(), t.Output()
	rig.Check(t, pytest.Run())
	for _, n := range []*rig.Node{a, b, front} {
		if log := n.Log(); strings.Contains(log, "a cat") || strings.Contains(log, " failed on node ") {
			t.Errorf("node %s has logged a prompt or a failure", n.Name)
		}
	}
	if strings.Contains(front.Log(), "runner started") {
		t.Error("a node without image models has run one")
	}
}

// A frame is one image of a stream in Python exo's shape.
type frame struct {
	Type    string
	Image   int `json:"image_index"`
	Partial int `json:"partial_index"`
	Data    struct {
		File []byte `json:"b64_json"`
	}
}

// generateImages streams the images that tiny_images.py asks mflux for, with more settings.
func generateImages(t *testing.T, n *rig.Node, family, more, advanced string, watch func(count int)) (frames []frame) {
	t.Helper()
	body := fmt.Sprintf(`{"model": "tiny/%s", "prompt": "a cat", "size": "96x64", "stream": true, "partial_images": 1, %s
		"advanced_params": {"seed": 7, "negative_prompt": "a dog", %s}}`, family, more, advanced)
	reply, err := n.API.HTTP.Post(n.API.URL+"/v1/images/generations", "application/json", strings.NewReader(body))
	rig.Check(t, err)
	defer func() { _ = reply.Body.Close() }()
	lines := bufio.NewScanner(reply.Body)
	for lines.Buffer(nil, 1<<20); lines.Scan() && reply.StatusCode == http.StatusOK; {
		var f frame
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); data == "[DONE]" {
			return frames
		} else if ok && (json.Unmarshal([]byte(data), &f) != nil || f.Type == "") {
			break
		} else if ok {
			frames = append(frames, f)
			watch(len(frames))
		}
	}
	t.Fatalf("the stream ended with status %d and %q", reply.StatusCode, lines.Text())
	return nil
}

// wantNear allows for the stale keys of patch steps, and wants to see their effect.
func (dir tinyImages) wantNear(t *testing.T, family string, frames []frame) {
	t.Helper()
	exact, err := os.ReadFile(filepath.Join(string(dir), family+".png"))
	rig.Check(t, err)
	want, err := png.Decode(bytes.NewReader(exact))
	rig.Check(t, err)
	got, err := png.Decode(bytes.NewReader(frames[len(frames)-1].Data.File))
	rig.Check(t, err)
	distance := func(shift int) (levels float64) {
		for i := range 96 * 64 {
			a, _, _, _ := want.At(i%96, i/96).RGBA()
			b, _, _, _ := got.At((i+shift)%96, i/96).RGBA()
			levels += float64(max(a, b)-min(a, b)) / 257 / (96 * 64)
		}
		return levels
	}
	off, unrelated := distance(0), distance(48)
	if t.Logf("patch steps change %s by %.1f levels of 255, and unrelated pixels differ by %.1f", family, off, unrelated); off == 0 || off > unrelated/2 {
		t.Fail()
	}
}

func (dir tinyImages) testRecovery(t *testing.T) {
	c := rig.OnLoopback(t)
	a, _ := c.Start("a", dir.holder()...), c.Start("b", dir.holder()...)
	a.PlaceAs(api.Placement{Model: "tiny/flux-dev", MinNodes: 2})
	_, instance := a.AwaitReady()
	dir.wantNear(t, "flux-dev", generateImages(t, a, "flux-dev", "", `"num_inference_steps": 3, "num_sync_steps": 1`, func(int) {}))

	const more, advanced = `"n": 2,`, `"num_inference_steps": 8, "num_sync_steps": 1`
	undisturbed := generateImages(t, a, "flux-dev", more, advanced, func(int) {})
	got := generateImages(t, a, "flux-dev", more, advanced, func(count int) {
		if count == 3 { // The second image's preview, with six steps to go.
			c.Holder(instance.Ranks[1]).SignalRunner(syscall.SIGKILL)
		}
	})
	if fmt.Sprint(got) != fmt.Sprint(undisturbed) || len(got) != 4 {
		t.Errorf("the stream has %d pictures, and not the %d that it has without a fault", len(got), len(undisturbed))
	}
	if a.Metric("exo_resumed_requests_total") == 0 {
		t.Error("the request was never resumed")
	}
}

func (dir tinyImages) testBranches(t *testing.T) {
	const family = "qwen-image"
	c := rig.OnLoopback(t)
	mirror, err := hub.Serve("tiny/"+family, filepath.Join(string(dir), "tiny--"+family))
	rig.Check(t, err)
	t.Cleanup(mirror.Close)
	mirror.Release()
	var n *rig.Node
	for _, name := range []string{"a", "b", "c", "d"} {
		n = c.Start(name, rig.Args("--image-models"), rig.Downloading(), rig.Env("HF_ENDPOINT", mirror.URL), rig.Env("HF_TOKEN", "not-the-developers"))
	}
	n.PlaceAs(api.Placement{Model: "tiny/" + family, MinNodes: 4})
	n.AwaitReady()
	if state, err := n.API.Send(http.MethodGet, "/state/instances", nil); err != nil || bytes.Count(state, []byte("CfgShardMetadata")) != 4 {
		t.Errorf("the instance is %s (%v)", state, err)
	}

	frames := generateImages(t, n, family, "", `"num_inference_steps": 3`, func(int) {})
	if want, _ := os.ReadFile(filepath.Join(string(dir), family+".png")); !bytes.Equal(frames[1].Data.File, want) {
		t.Error("the picture is not mflux's")
	}
	dir.wantNear(t, family, generateImages(t, n, family, "", `"num_inference_steps": 3, "num_sync_steps": 1`, func(int) {}))
}
