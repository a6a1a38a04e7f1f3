package rig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"exo/chaos/internal/proc"
)

const smallModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

// Model is the model that every cluster has on disk.
var Model = InTestFormat(smallModel, "Q8_0")

func engineDir(t T) string { return cacheDir(t, "EXO_ENGINE_DIR", "engine") }

// CachePath returns a place for what later runs reuse.
func CachePath(t T, name string) string { return filepath.Join(engineDir(t), name) }

func modelsDir(t T) string { return cacheDir(t, "EXO_TEST_MODELS_DIR", "test-models") }

func cacheDir(t T, variable, name string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		cache, err := os.UserCacheDir()
		Check(t, err)
		dir = filepath.Join(cache, "exo", name)
	}
	dir, err := filepath.Abs(dir)
	Check(t, err)
	return dir
}

// ModelDir returns the folder from which nodes read a model.
func ModelDir(t T, model string) string {
	return filepath.Join(modelsDir(t), strings.ReplaceAll(model, "/", "--"))
}

// fetched maps each model that this process has fetched to the Python that would have run it.
var fetched sync.Map

// Fetch has exo itself download a model and build the engine, unless both are cached. It returns
// the path of the engine's Python. A model from [GGUF] is converted instead.
func Fetch(t T, model string) (python string) {
	t.Helper()
	if python, ok := fetched.Load(model); ok {
		return python.(string)
	}
	python = FetchWith(t, model)
	fetched.Store(model, python)
	return python
}

// FetchWith is [Fetch] for a node with options, such as another release, whose engine may differ.
func FetchWith(t T, model string, options ...Option) (python string) {
	t.Helper()
	c := newCluster(t)
	c.patience = setupPatience
	if original, quantization, converted := strings.Cut(model, ggufSuffix); converted {
		Cached(t, GGUFFile(t, model), func(draft string) { Convert(t, original, quantization, draft) })
		showsConverted.Store(true)
	} else if !filepath.IsAbs(model) {
		options = append(options, Downloading(), Env("EXO_DEFAULT_MODELS_DIR", modelsDir(t)))
	}
	fetcher := c.Start("fetcher", append(options, Args(model))...)
	fetcher.AwaitLog("runner started") // The model and the engine are ready by now.
	c.Await("the runner's command line", func() bool { return len(proc.Args(fetcher.Runner())) > 0 })
	python = proc.Args(fetcher.Runner())[0]
	fetcher.Stop()
	return python
}

// EngineWithOnly gives a node an engine directory that borrows from the cache what matches the
// patterns. The node has to make the rest.
func EngineWithOnly(t T, patterns ...string) Option {
	t.Helper()
	dir := t.TempDir()
	for _, pattern := range patterns {
		parts, err := filepath.Glob(filepath.Join(engineDir(t), pattern))
		Check(t, err)
		for _, part := range parts {
			Check(t, os.Symlink(part, filepath.Join(dir, filepath.Base(part))))
		}
	}
	return Env("EXO_ENGINE_DIR", dir)
}

// PythonWith returns the Python of a cached environment that has the listed packages.
func PythonWith(t T, requirements string) string {
	t.Helper()
	list, err := os.ReadFile(requirements)
	Check(t, err)
	dir := filepath.Join(engineDir(t), fmt.Sprintf("tests-%.8x", sha256.Sum256(list)))
	python, done := filepath.Join(dir, "bin", "python"), filepath.Join(dir, "done")
	if _, err := os.Stat(done); err == nil {
		return python
	}
	run(t, Fetch(t, smallModel), "-m", "venv", "--clear", dir)
	run(t, python, "-m", "pip", "install", "--quiet", "--require-hashes", "--no-deps", "--requirement", requirements)
	Check(t, os.WriteFile(done, nil, 0o600))
	return python
}

// Cached returns path, having had fill make a file or folder for it unless one is there. The draft
// gets its name only when it is whole, and whatever fill puts beside it is removed.
func Cached(t T, path string, fill func(draft string)) string {
	if _, err := os.Stat(path); err == nil {
		return path
	}
	t.Logf("making %s, once", path)
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".making-")
	Check(t, err)
	defer func() { _ = os.RemoveAll(scratch) }()
	draft := filepath.Join(scratch, "draft")
	fill(draft)
	Check(t, os.Rename(draft, path))
	return path
}
