package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"exo/cmd/internal/node"
	"exo/core/cluster"
	"exo/http/overview"
	"exo/native/engine"
	"exo/native/hardware"
)

// lowDisk is too little for the engine and a small model.
const lowDisk = 2 << 30

var silent = slog.New(slog.DiscardHandler)

// engineFinding splits an engine error, which ends in its fix, into a message and a fix.
func engineFinding(check string, severity overview.Severity, err error) Finding {
	if errors.Is(err, context.DeadlineExceeded) {
		return Finding{Check: check, Severity: overview.Degraded, Message: "It did not answer in time.", Fix: "Run it by hand, to see what it waits for."}
	}
	return withFix(check, severity, err.Error(), "Install Python 3.11 to 3.14, or point EXO_PYTHON at one.")
}

// withFix takes the fix from the end of a problem's text, if it has one.
func withFix(check string, severity overview.Severity, problem, otherwise string) Finding {
	f := Finding{Check: check, Severity: severity, Message: problem, Fix: otherwise}
	for _, verb := range []string{"install ", "run `", "use ", "update ", "unset ", "delete "} {
		if cause, remedy, found := strings.Cut(problem, ": "+verb); found {
			f.Message, f.Fix = cause+".", sentence(verb+remedy)
			break
		}
	}
	return f
}

func (d Doctor) engine(ctx context.Context) []Finding {
	if d.Settings.NoWorker {
		return []Finding{passed("python", "not needed with --no-worker")}
	}
	accelerator := hardware.ChooseAccelerator(d.Settings.GGUFDevice).Accelerator
	e := engine.New(engine.Config{Dir: d.Settings.Engine, Backend: hardware.Backend(), Accelerator: accelerator, Log: silent})
	switch path, words, err := e.ExaminePython(ctx); {
	case path == "" && err != nil:
		return []Finding{engineFinding("python", overview.Broken, err)}
	case path == "":
		return []Finding{passed("python", "%s", words)}
	case err != nil:
		f := engineFinding("python", overview.Degraded, err)
		f.Message = "Only GGUF models can run here: " + f.Message
		return []Finding{f, llamaBuild(ctx, e, path)}
	default:
		return []Finding{passed("python", "%s", words), kernelsBuild(ctx, e, path), llamaBuild(ctx, e, path)}
	}
}

func kernelsBuild(ctx context.Context, e *engine.Engine, python string) Finding {
	words, err := e.ExamineKernels(ctx, python)
	if err != nil {
		f := engineFinding("compiler", overview.Degraded, err)
		f.Message = "The fast CPU kernels cannot be built: " + f.Message
		return f
	}
	return passed("compiler", "%s", words)
}

func llamaBuild(ctx context.Context, e *engine.Engine, python string) Finding {
	switch built, err := e.ExamineLlama(ctx, python); {
	case err != nil:
		f := engineFinding("llama.cpp", overview.Degraded, err)
		f.Message = "GGUF models cannot run: " + f.Message
		return f
	case built:
		return passed("llama.cpp", "built in %s", e.Dir)
	default:
		return passed("llama.cpp", "will be built for the first GGUF model")
	}
}

func (d Doctor) device(ctx context.Context) []Finding {
	s := d.Settings
	machine := hardware.New(hardware.Config{
		Backend: hardware.Backend(), Llama: hardware.ChooseAccelerator(s.GGUFDevice), NoWorker: s.NoWorker, GPUOnly: s.GPUOnly, Bind: s.Bind,
		Reserve: int64(s.ReserveMemory), Log: silent,
	})
	if machine.UsesNVIDIA() { // The GPU's name and memory come with the first sample.
		ctx, answered := context.WithCancel(ctx)
		defer answered()
		machine.Watch(ctx, answered)
	}
	memory, _ := machine.Memory(hardware.Held{})
	return d.deviceFindings(machine.Profile(), memory)
}

func (d Doctor) deviceFindings(profile cluster.Profile, memory cluster.Memory) []Finding {
	mlx, gguf := passed("device", "%s", profile.Device), passed("gguf", "%s", overview.LlamaDevice(profile.Llama))
	if d.Settings.NoWorker {
		return []Finding{mlx}
	}
	if !profile.RunsModels() {
		mlx.Severity, mlx.Message = overview.Degraded, "This node would run no models. Its device is "+profile.Device+"."
		mlx.Fix = "Install NVIDIA's driver, 550 or later, or start it without --gpu-only."
	} else if memory.Total > 0 {
		mlx.Message += fmt.Sprintf("; %s of %s free", overview.Size(memory.Available), overview.Size(memory.Total))
		if reserve := int64(d.Settings.ReserveMemory); reserve > 0 {
			mlx.Message += ", besides the " + overview.Size(reserve) + " of RAM that reserve-memory keeps"
			if memory.Available == 0 {
				mlx.Severity, mlx.Fix = overview.Degraded, "No model fits. Reserve less, or close other programs."
			}
		}
	}
	if vram := memory.VRAM; vram.Total > 0 {
		gguf.Message += fmt.Sprintf("; %s of %s of VRAM free", overview.Size(vram.Available), overview.Size(vram.Total))
	}
	problem := profile.Llama.Problem
	if i := slices.IndexFunc(d.cluster.Nodes, func(n overview.Node) bool { return n.ID == d.cluster.Self }); i >= 0 && d.Running {
		problem = cmp.Or(problem, d.cluster.Nodes[i].GPUProblem) // Only the node knows of a build that has failed.
	}
	if problem != "" {
		gguf = withFix("gguf", overview.Degraded, problem, `Fix the cause and restart exo, or start it with "--gguf-device cpu".`)
		gguf.Message = "GGUF models do not use a GPU: " + gguf.Message
	}
	return []Finding{mlx, gguf}
}

func (d Doctor) disk(context.Context) []Finding {
	if d.Node != nil && d.Node.Local && !d.FolderGiven { // It may have other flags and variables than this shell.
		d.Settings.DefaultModelsDir = cmp.Or(d.cluster.ModelsDir(), d.Settings.DefaultModelsDir)
	}
	dir := d.Settings.DefaultModelsDir
	existing := dir // The directory is made when it is first needed.
	info, err := os.Stat(existing)
	for ; errors.Is(err, fs.ErrNotExist) && existing != filepath.Dir(existing); info, err = os.Stat(existing) {
		existing = filepath.Dir(existing)
	}
	if err == nil && !info.IsDir() {
		err = unix.ENOTDIR
	} else if err == nil {
		err = unix.Access(existing, unix.W_OK)
	}
	if err != nil && !d.Settings.NoDownloads {
		return []Finding{{
			Check: "disk", Severity: overview.Broken, Message: fmt.Sprintf("Models cannot be written to %s: %v.", dir, err),
			Fix: "Fix its permissions, or choose another directory with --models-dir.",
		}}
	}
	inventory := node.OpenModels(d.Settings, nil).Scan()
	findings := []Finding{passed("disk", "%s free in %s; %s on disk", overview.Size(inventory.DiskAvailable), dir, overview.Count(len(inventory.Models), "model"))}
	if inventory.DiskTotal > 0 && inventory.DiskAvailable < lowDisk {
		if d.warned("low_disk") {
			return nil
		}
		findings[0].Severity, findings[0].Fix = overview.Degraded, `Delete a model with "exo rm", or add a directory to EXO_MODELS_DIRS.`
	}
	for _, other := range slices.Concat(d.Settings.ModelsDirs, d.Settings.ReadOnlyModelDirs) {
		if _, err := os.Stat(other); err != nil {
			findings = append(findings, Finding{
				Check: "disk", Severity: overview.Degraded, Message: fmt.Sprintf("The models in %s are out of reach: %v.", other, errors.Unwrap(err)),
				Fix: "Mount its drive, or take it out of EXO_MODELS_DIRS and EXO_MODELS_READ_ONLY_DIRS.",
			})
		}
	}
	return findings
}
