package main

import (
	_ "embed" // For the scripts.
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"exo/chaos/internal/rig"
)

// A model is the id of an original, of which 4-bit copies are measured.
type model string

// defaultModels are a dense model, a small one, and a mixture of experts.
const defaultModels = "HuggingFaceTB/SmolLM2-1.7B-Instruct,HuggingFaceTB/SmolLM2-360M-Instruct,ibm-granite/granite-3.1-1b-a400m-instruct"

const wideSuffix, wideVocabulary = "-wide", 150_000

var (
	//go:embed scripts/quantize.py
	quantizeScript string
	//go:embed scripts/widen.py
	widenScript string
)

// widened is the model with a vocabulary as large as most have today.
func (m model) widened() model { return m + wideSuffix }

func (m model) name() string { return path.Base(string(m)) }

// labelled puts the model's name, if there is one, before that of a row or figure.
func (m model) labelled(name string) string {
	if m == "" {
		return name
	}
	short := strings.NewReplacer("-Instruct", "", "-instruct", "", wideSuffix, "").Replace(m.name())
	return short + ", " + strings.ToLower(name[:1]) + name[1:]
}

// id is what nodes call the 4-bit copy.
func (m model) id() string { return "local/" + m.name() + "-4bit" }

// dir returns the folder of the 4-bit copy, having made it if need be.
func (m model) dir(t rig.T) string {
	return cached(t, rig.ModelDir(t, m.id()), func(draft string) {
		if narrow, ok := strings.CutSuffix(string(m), wideSuffix); ok {
			run(t, exec.Command(python(t), "-E", "-c", widenScript, model(narrow).dir(t), draft, strconv.Itoa(wideVocabulary)))
			return
		}
		run(t, exec.Command(python(t), "-E", "-c", quantizeScript, m.originalDir(t), draft))
	})
}

func (m model) originalDir(t rig.T) string {
	t.Logf("fetching %s, unless it is cached", m)
	rig.Fetch(t, string(m))
	return rig.ModelDir(t, string(m))
}

// cached returns path, having had fill make a file or folder for it unless one is there. The draft
// gets its name only when it is whole, and whatever fill puts beside it is removed.
func cached(t rig.T, path string, fill func(draft string)) string {
	if _, err := os.Stat(path); err == nil {
		return path
	}
	t.Logf("making %s, once", path)
	rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".making-")
	rig.Check(t, err)
	defer func() { _ = os.RemoveAll(scratch) }()
	draft := filepath.Join(scratch, "draft")
	fill(draft)
	rig.Check(t, os.Rename(draft, path))
	return path
}
