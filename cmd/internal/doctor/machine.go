package doctor

import (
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
	f := Finding{Check: check, Severity: severity, Message: err.Error(), Fix: "Install Python 3.11 to 3.14, or point EXO_PYTHON at one."}
	for _, verb := range []string{"install ", "run `", "use ", "update ", "unset ", "delete "} {
		if cause, remedy, found := strings.Cut(err.Error(), ": "+verb); found {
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
	e := engine.New(engine.Config{Dir: d.Settings.Engine, Backend: hardware.Backend(), Log: silent})
	path, words, err := e.ExaminePython(ctx)
	if err != nil {
		return []Finding{engineFinding("python", overview.Broken, err)}
	}
	python := passed("python", "%s", words)
	if path == "" {
		return []Finding{python}
	}
	switch compiler, err := e.ExamineCompiler(ctx, path); {
	case err != nil:
		f := engineFinding("compiler", overview.Degraded, err)
		f.Message = "The fast CPU kernels cannot be built: " + f.Message
		return []Finding{python, f}
	case compiler == "":
		return []Finding{python, passed("compiler", "not needed, as this node uses no CPU kernels")}
	default:
		return []Finding{python, passed("compiler", "%s can build the CPU kernels", compiler)}
	}
}

func (d Doctor) device(ctx context.Context) []Finding {
	s := d.Settings
	machine := hardware.New(hardware.Config{Backend: hardware.Backend(), NoWorker: s.NoWorker, GPUOnly: s.GPUOnly, Bind: s.Bind, Log: silent})
	if hardware.Backend() == cluster.CUDA { // The GPU's name and memory come with the first sample.
		ctx, answered := context.WithCancel(ctx)
		defer answered()
		machine.Watch(ctx, answered)
	}
	profile := machine.Profile()
	if profile.Backend == "" && !s.NoWorker {
		return []Finding{{
			Check: "device", Severity: overview.Degraded, Message: "This node would run no models. Its device is " + profile.Device + ".",
			Fix: "Install NVIDIA's driver, 550 or later, or start it without --gpu-only.",
		}}
	}
	f := passed("device", "%s", profile.Device)
	if memory, err := machine.Memory(hardware.Held{}); err == nil && !s.NoWorker {
		f.Message += fmt.Sprintf("; %s of %s free", overview.Size(memory.Available), overview.Size(memory.Total))
	}
	return []Finding{f}
}

func (d Doctor) disk(context.Context) []Finding {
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
			Fix: "Fix its permissions, or set EXO_DEFAULT_MODELS_DIR to another directory.",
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
