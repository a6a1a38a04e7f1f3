package main

import (
	_ "embed" // For the script.
	"encoding/json"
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

const (
	largeModel model = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
	smallModel model = rig.Model
)

const wideSuffix, wideVocabulary = "-wide", 150_000

//go:embed scripts/widen.py
var widenScript string

// widened is the model with a vocabulary as large as most have today.
func (m model) widened() model { return m + wideSuffix }

func (m model) name() string { return path.Base(string(m)) }

// id is what nodes call the 4-bit copy.
func (m model) id() string { return "local/" + m.name() + "-4bit" }

// dir returns the folder of the 4-bit copy, having made it if need be.
func (m model) dir(t rig.T) string {
	return cached(t, rig.ModelDir(t, m.id()), func(draft string) {
		if narrow, ok := strings.CutSuffix(string(m), wideSuffix); ok {
			run(t, exec.Command(python(t), "-E", "-c", widenScript, model(narrow).dir(t), draft, strconv.Itoa(wideVocabulary)))
			return
		}
		run(t, exec.Command(python(t), "-m", "mlx_lm", "convert", "-q", "--hf-path", m.originalDir(t), "--mlx-path", draft))
	})
}

func (m model) originalDir(t rig.T) string {
	t.Logf("fetching %s, unless it is cached", m)
	rig.Fetch(t, string(m))
	return rig.ModelDir(t, string(m))
}

// A shape is the part of a model's config.json that decides the size of its cache.
type shape struct {
	Layers  int `json:"num_hidden_layers"`
	Width   int `json:"hidden_size"`
	Heads   int `json:"num_attention_heads"`
	KVHeads int `json:"num_key_value_heads"`
}

func (m model) shape(t rig.T) (s shape) {
	config, err := os.ReadFile(filepath.Join(m.dir(t), "config.json"))
	rig.Check(t, err)
	rig.Check(t, json.Unmarshal(config, &s))
	return s
}

// bytes is the size of the weights and of a 16-bit cache of so many tokens. A decode step reads them all.
func (m model) bytes(t rig.T, tokens int) float64 {
	weights, err := os.Stat(filepath.Join(m.dir(t), "model.safetensors"))
	rig.Check(t, err)
	const keyAndValue, bytesEach = 2, 2
	s := m.shape(t)
	return float64(weights.Size()) + float64(tokens*s.Layers*s.KVHeads*(s.Width/s.Heads)*keyAndValue*bytesEach)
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
