// Package engine builds what a runner needs in order to start: a Python environment with MLX,
// the runner's sources, and on a CPU the compiled kernels; or for GGUF models, an environment
// without MLX and a build of llama.cpp.
//
// Each lies in a folder named after a hash of its inputs, so nodes of any release can share a
// directory, and a change to the sources reinstalls no package.
package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"exo/core/cluster"
	"exo/native/python"
)

// Config says where to build, and for which device.
type Config struct {
	Dir     string
	Backend cluster.Backend
	// Accelerator is what llama.cpp is built for. Empty means the CPU.
	Accelerator cluster.Accelerator
	// NeedsGPU makes it an error that llama.cpp cannot use its GPU. Otherwise it computes on the CPU.
	NeedsGPU bool
	Log      *slog.Logger
}

// An Engine is safe for concurrent use.
type Engine struct {
	Config
	// paths is lazy, because hashing the inputs would slow a node's start-up.
	paths func() paths

	building sync.Mutex // held while the library is prepared or measured
	library  atomic.Pointer[Library]

	held   sync.Map // from a folder's path to its locked file
	pruned sync.Once
}

type paths struct {
	venv, interpreter, sources, kernels string
}

// New returns an engine. It touches no file.
func New(config Config) *Engine {
	if dir, err := filepath.Abs(config.Dir); err == nil {
		config.Dir = dir
	}
	return &Engine{Config: config, paths: sync.OnceValue(func() paths {
		venv := filepath.Join(config.Dir, "venv-"+environmentKey(requirements(config.Backend)))
		return paths{
			venv:        venv,
			interpreter: filepath.Join(venv, venvPython),
			sources:     filepath.Join(config.Dir, "src-"+sourcesKey()),
			kernels:     filepath.Join(config.Dir, "kernels"),
		}
	})}
}

// Prepare builds whatever is missing. An error says what is wrong and how to fix it.
func (e *Engine) Prepare(ctx context.Context) error {
	if err := e.prepareEnvironment(ctx, e.waiting); err != nil {
		return err
	}
	if e.usesKernels() {
		e.buildKernels(ctx)
	}
	e.pruned.Do(e.prune)
	return ctx.Err()
}

func (e *Engine) prepareEnvironment(ctx context.Context, waiting func()) error {
	// The interpreter is a link, which dangles once the Python that it came from is uninstalled.
	if err := e.build(ctx, e.paths().venv, venvPython, waiting, func() error { return e.install(ctx) }); err != nil {
		return err
	}
	return e.unpack(ctx)
}

func (e *Engine) unpack(ctx context.Context) error {
	sources := e.paths().sources
	err := e.build(ctx, sources, "exo_runner", e.waiting, func() error {
		return cmp.Or(os.CopyFS(sources, python.Sources), unpackPrebuilt(sources))
	})
	if err != nil {
		return fmt.Errorf("unpack the runner: %w", err)
	}
	return nil
}

func (e *Engine) waiting() {
	e.Log.Info("waiting for another exo to finish building the engine", "dir", e.Dir)
}

// Command returns a new command that starts a runner. It works once Prepare has succeeded.
func (e *Engine) Command() *exec.Cmd {
	cmd := e.module("exo_runner", "--device", e.device())
	if e.usesKernels() {
		cmd.Args = append(cmd.Args, "--kernel-cache", e.paths().kernels)
		useHugePages(cmd)
	}
	return cmd
}

// useHugePages has malloc use them, since decode streams all weights through the TLB. The user's tunables
// come last, and override this.
func useHugePages(cmd *exec.Cmd) {
	tunables := strings.TrimSuffix("glibc.malloc.hugetlb=1:"+os.Getenv("GLIBC_TUNABLES"), ":")
	cmd.Env = append(cmd.Environ(), "GLIBC_TUNABLES="+tunables)
}

func (e *Engine) device() string {
	if e.Backend == cluster.CPU {
		return "cpu"
	}
	return "gpu"
}

func (e *Engine) module(args ...string) *exec.Cmd { return e.moduleIn(e.paths().venv, args...) }

// moduleIn runs one of the embedded packages, ignoring PYTHONPATH and other PYTHON* variables.
func (e *Engine) moduleIn(venv string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(venv, venvPython), append([]string{"-E", "-m"}, args...)...)
	cmd.Dir = e.paths().sources
	if e.Backend == cluster.CUDA || e.Accelerator == cluster.OnCUDA {
		cmd.Env = append(cmd.Environ(), "CUDA_DEVICE_ORDER=PCI_BUS_ID") // As nvidia-smi numbers them.
	}
	return cmd
}

func (e *Engine) usesKernels() bool {
	return e.Backend == cluster.CPU && os.Getenv("EXO_CPU_KERNELS") != "off"
}

// buildKernels only warns of a failure: a slow node is better than none.
func (e *Engine) buildKernels(ctx context.Context) {
	// Only exo_kernels knows whether it has to compile, so infer that from the time it takes.
	slow := time.AfterFunc(2*time.Second, func() { e.Log.Info("preparing the CPU kernels, once") })
	defer slow.Stop()
	_, err := run(ctx, e.module("exo_kernels", "build", "--cache", e.paths().kernels))
	if err != nil && ctx.Err() == nil {
		e.Log.Warn("THIS NODE WILL BE SLOW: it has to serve on stock MLX, without exo's CPU kernels",
			"reason", err)
	}
}

func sourcesKey() string {
	parts := []string{prebuilt}
	// An embedded file system cannot fail.
	_ = fs.WalkDir(python.Sources, ".", func(path string, _ fs.DirEntry, _ error) error {
		content, _ := python.Sources.ReadFile(path)
		parts = append(parts, path, string(content))
		return nil
	})
	return key(parts...)
}

func key(parts ...string) string {
	digest := sha256.New()
	for _, part := range parts {
		digest.Write([]byte(part + "\x00"))
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}
