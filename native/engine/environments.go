package engine

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"exo/core/cluster"
)

// An environment is a virtual environment with packages that only some models need.
type environment struct {
	// what is its name in messages, and probe is a module to import as a smoke test.
	what, probe string
	// requirements is a file that requirements/lock.sh wrote.
	requirements string
	// runtime, if set, is the runner's --runtime, and the environment stands alone. Otherwise it is layered
	// over the text environment, and its packages take precedence.
	runtime    string
	withoutMLX bool
}

var environments = map[cluster.Environment]environment{
	cluster.VisionEnvironment: {what: "mlx-vlm", probe: "mlx_vlm.utils", requirements: visionRequirements},
	cluster.SpeechEnvironment: {what: "mlx-whisper", probe: "av, mlx_whisper", requirements: speechRequirements},
	cluster.ImageEnvironment:  {what: "mflux", probe: "mflux.models.flux.variants.txt2img.flux", requirements: imageRequirements, runtime: "mflux"},
	cluster.LlamaEnvironment:  {what: "llama.cpp's environment", probe: "llguidance, tokenizers", requirements: llamaRequirements + parserRequirements, runtime: "llama", withoutMLX: true},
}

// PrepareFor builds whatever an environment's runners lack.
func (e *Engine) PrepareFor(ctx context.Context, name cluster.Environment) error {
	env, known := environments[name]
	switch {
	case name == cluster.TextEnvironment:
		return e.Prepare(ctx)
	case !known:
		return fmt.Errorf("this release of exo has no packages for %s", name)
	}
	first := e.unpack
	if env.runtime == "" {
		first = e.Prepare
	}
	if err := first(ctx); err != nil {
		return err
	}
	venv := e.venvOf(name)
	err := e.build(ctx, venv, venvPython, e.waiting, func() error {
		if err := e.installEnvironment(ctx, env, venv); err != nil {
			return err
		}
		return e.checkImport(ctx, env.what, venv, env.probe)
	})
	if err == nil && name == cluster.LlamaEnvironment {
		err = e.prepareLibrary(ctx)
	}
	if err == nil {
		e.pruned.Do(e.prune)
	}
	return err
}

// CommandFor returns a new command that starts a runner. It works once PrepareFor has succeeded.
func (e *Engine) CommandFor(name cluster.Environment) *exec.Cmd {
	if name == cluster.LlamaEnvironment {
		return e.llamaCommand()
	}
	cmd := e.Command()
	if name == cluster.TextEnvironment {
		return cmd
	}
	if runtime := environments[name].runtime; runtime != "" {
		cmd = e.module("exo_runner", "--runtime", runtime, "--device", e.device())
	}
	cmd.Path = filepath.Join(e.venvOf(name), venvPython)
	cmd.Args[0] = cmd.Path
	return cmd
}

// venvOf returns an environment's folder, whose name hashes its packages and those that it is layered over.
func (e *Engine) venvOf(name cluster.Environment) string {
	env := environments[name]
	return filepath.Join(e.Dir, string(name)+"-"+environmentKey(env.requirements+e.base(env)))
}

// base lists the packages that an environment has besides its own.
func (e *Engine) base(env environment) string {
	switch {
	case env.withoutMLX:
		return ""
	case env.runtime == "":
		return requirements(e.Backend)
	}
	return deviceRequirements(e.Backend)
}

func (e *Engine) installEnvironment(ctx context.Context, env environment, venv string) error {
	if env.runtime != "" {
		return e.create(ctx, env, venv, env.requirements+e.base(env))
	}
	// Both environments' native extensions load into one process, so they need the same Python.
	if err := e.createWith(ctx, e.paths().interpreter, env.what, venv, env.requirements); err != nil {
		return err
	}
	packages, _ := fs.Glob(os.DirFS(venv), "lib/python*/site-packages") // The pattern is well formed.
	if len(packages) != 1 {
		return fmt.Errorf("%s has %d folders for packages", venv, len(packages))
	}
	// Python appends the folder that a .pth file names to its path.
	runners := filepath.Join("../../../..", filepath.Base(e.paths().venv), packages[0])
	return os.WriteFile(filepath.Join(venv, packages[0], "exo-runner.pth"), []byte(runners+"\n"), 0o644)
}
