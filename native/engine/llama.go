package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"exo/core/cluster"
	"exo/native/internal/nvidia"
	"exo/native/internal/once"
)

// A Library is a build of llama.cpp that is known to load.
type Library struct {
	Path string
	// Devices are the GPUs that it has found, as measured before any model was loaded. Without any, it computes on the CPU.
	Devices []Device
	// Problem says why it was built for the CPU, if a GPU was asked for.
	Problem string
}

// A Device is one that a library computes on, as exo_llama/devices.py describes it.
type Device struct {
	Name       string `json:"name"`
	Bus        string `json:"bus"`
	Kind       string `json:"kind"`
	TotalBytes int64  `json:"total_bytes"`
	// BytesPerSecond is how fast it reads weights, if that was measured.
	BytesPerSecond int64 `json:"bandwidth"`
}

// devicesLimit allows for a driver that compiles its kernels first.
const devicesLimit = time.Minute

// Library returns the library that GGUF runners use. Its path is empty until PrepareFor has succeeded.
func (e *Engine) Library() Library {
	if library := e.library.Load(); library != nil {
		return *library
	}
	return Library{}
}

// prepareLibrary builds llama.cpp for the GPU, and for the CPU if that fails: a slow node is better than none.
func (e *Engine) prepareLibrary(ctx context.Context) error {
	e.building.Lock()
	defer e.building.Unlock()
	if _, err := os.Stat(e.Library().Path); err == nil {
		return nil
	}
	library, err := e.buildLibrary(ctx, e.Accelerator)
	if err != nil && ctx.Err() == nil && e.Accelerator.IsGPU() && !e.NeedsGPU {
		problem := err.Error()
		e.Log.Warn("GGUF MODELS WILL BE SLOW: llama.cpp cannot use the GPU, and computes on the CPU", "reason", problem)
		library, err = e.buildLibrary(ctx, cluster.OnCPU)
		library.Problem = problem
	}
	if err != nil {
		return err
	}
	for _, gpu := range library.Devices {
		e.Log.Info("llama.cpp uses "+gpu.Name, "reads", fmt.Sprintf("%.1f GB/s", float64(gpu.BytesPerSecond)/1e9))
	}
	e.hold(filepath.Dir(library.Path))
	e.library.Store(&library)
	return nil
}

func (e *Engine) buildLibrary(ctx context.Context, accelerator cluster.Accelerator) (library Library, err error) {
	build := e.buildCommand(accelerator)
	output, err := runWithProgress(ctx, build, func(text string) { e.Log.Info("llama.cpp: " + text) })
	if err != nil {
		return Library{}, err
	}
	library.Path = strings.TrimSpace(string(output))
	if library.Devices, err = e.listGPUs(ctx, library.Path); err != nil {
		return Library{}, fmt.Errorf("llama.cpp was built but does not run: %w", err)
	}
	if accelerator.IsGPU() && len(library.Devices) == 0 {
		return Library{}, fmt.Errorf("llama.cpp finds no GPU through %s: install or update the GPU's driver, and restart exo", accelerator)
	}
	return library, nil
}

func (e *Engine) llamaCache() string { return filepath.Join(e.Dir, "llama.cpp") }

func (e *Engine) buildCommand(accelerator cluster.Accelerator) *exec.Cmd {
	gpu := "none"
	if accelerator.IsGPU() {
		gpu = string(accelerator)
	}
	cmd := e.llamaModule("exo_llama", "build", "--cache", e.llamaCache(), "--gpu", gpu)
	cmd.Env = slices.DeleteFunc(cmd.Environ(), overridesPip)
	if nvcc := nvidia.Compiler(); accelerator == cluster.OnCUDA && nvcc != "" {
		cmd.Env = append(cmd.Env, "CUDACXX="+nvcc)
	}
	return cmd
}

// listGPUs also measures them, which shows that their kernels run.
func (e *Engine) listGPUs(ctx context.Context, library string) ([]Device, error) {
	limited, cancel := context.WithTimeout(ctx, devicesLimit)
	defer cancel()
	output, err := run(limited, e.llamaModule("exo_llama", "devices", "--library", library, "--measure", "gpu"))
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("its devices did not answer in %s", devicesLimit)
	}
	var devices []Device
	if err == nil {
		err = json.Unmarshal(output, &devices)
	}
	return slices.DeleteFunc(devices, func(d Device) bool { return d.Kind == "cpu" }), err
}

// MeasureGPUs returns llama.cpp's GPUs with their bandwidth. It builds nothing, and returns none until there
// is a library for them.
func (e *Engine) MeasureGPUs(ctx context.Context) ([]Device, error) {
	if !e.building.TryLock() { // A build ends with a measurement, and two at once would halve each other.
		return nil, nil
	}
	defer e.building.Unlock()
	library := e.Library()
	if !e.Accelerator.IsGPU() || library.Problem != "" {
		return nil, nil
	}
	if library.Path == "" {
		var err error
		if library.Path, err = e.cachedLibrary(ctx); library.Path == "" {
			return nil, err
		}
	}
	devices, err := e.listGPUs(ctx, library.Path)
	if slices.ContainsFunc(devices, func(d Device) bool { return d.BytesPerSecond == 0 }) {
		return library.Devices, err // A model has filled one.
	}
	return devices, err
}

// cachedLibrary returns the path of a library that an earlier run has built, or "".
func (e *Engine) cachedLibrary(ctx context.Context) (string, error) {
	if !once.Complete(e.venvOf(cluster.LlamaEnvironment), venvPython) {
		return "", nil
	}
	if err := e.unpack(ctx); err != nil {
		return "", err
	}
	find := e.buildCommand(e.Accelerator)
	find.Args = append(find.Args, "--cached")
	output, err := run(ctx, find)
	return strings.TrimSpace(string(output)), err
}

func (e *Engine) llamaCommand() *exec.Cmd {
	library, device := e.Library(), "cpu"
	if len(library.Devices) > 0 {
		device = "gpu"
	}
	cmd := e.llamaModule("exo_runner", "--runtime", "llama", "--device", device, "--library", library.Path)
	useHugePages(cmd)
	return cmd
}

func (e *Engine) llamaModule(args ...string) *exec.Cmd {
	return e.moduleIn(e.venvOf(cluster.LlamaEnvironment), args...)
}

// JointBandwidth returns the bytes a second that GPUs read, one after the other, of a model that is divided by
// their memory. It is zero unless all have been measured.
func JointBandwidth(gpus []Device) int64 {
	var bytes, seconds float64
	for _, gpu := range gpus {
		if gpu.BytesPerSecond <= 0 {
			return 0
		}
		bytes, seconds = bytes+float64(gpu.TotalBytes), seconds+float64(gpu.TotalBytes)/float64(gpu.BytesPerSecond)
	}
	if seconds == 0 {
		return 0
	}
	return int64(math.Round(bytes / seconds))
}
