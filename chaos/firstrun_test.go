package chaos

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"exo/chaos/internal/hub"
	"exo/chaos/internal/rig"
)

func TestRunDownloadsWithProgress(t *testing.T) {
	c := rig.OnLoopback(t)
	mirror, err := hub.Serve(rig.Model, rig.ModelDir(t, rig.Model))
	rig.Check(t, err)
	t.Cleanup(mirror.Close)

	n := c.Start("a", rig.Args(rig.Model), rig.Downloading(),
		rig.Env("HF_ENDPOINT", mirror.URL), rig.Env("HF_TOKEN", "not-the-developers"))
	n.AwaitLog(`downloading █+░+ +(49|5\d)% 1\d\d MiB of 26\d MiB`)
	mirror.Release()

	n.AwaitLog("is ready. Ask it something")
	wantSense(t, n)
}

func TestInstalledBinaryNeedsNoSource(t *testing.T) {
	c := rig.OnLoopback(t)
	clone := t.TempDir()
	rig.Check(t, rig.CopySource(clone))
	installed, err := rig.Install(clone, t.TempDir())
	rig.Check(t, err)
	rig.Check(t, os.RemoveAll(clone))

	// The cache holds the runner's sources too, but these have to come out of the binary.
	n := c.Serve("a", rig.Binary(installed), rig.EngineWithOnly(t, "venv-*", "kernels"))
	wantSense(t, n)
}

func TestWithoutACompilerItWarnsAndServes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the CPU kernels")
	}
	c := rig.OnLoopback(t)
	n := c.Start("a", rig.Args(rig.Model), rig.EngineWithOnly(t, "venv-*"),
		rig.Env("CXX", filepath.Join(t.TempDir(), "c++")), rig.Env("CUDA_VISIBLE_DEVICES", ""))

	n.AwaitLog(`WRN THIS NODE WILL BE SLOW.*C\+\+ compiler`)
	n.AwaitReady()
	if answer := n.Ask(rig.Counting(2)); strings.TrimSpace(answer.Text) != "4" {
		t.Errorf("counting on from 3 gives %v", answer)
	}
}
