// Package modeltest has tiny models and a mock hub for tests.
package modeltest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// TinyID names every test model.
const TinyID cluster.ModelID = "org/tiny"

// Parts of the tiny model.
const (
	TinyFolder = "org--tiny"
	TinyConfig = `{"model_type": "llama", "architectures": ["LlamaForCausalLM"], "num_hidden_layers": 2,
		"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}`
	WeightsFile = "model.safetensors"
	// TinyStamp must be the same in every release.
	TinyStamp = "14f27845243b7d01"
	pageSize  = 3
)

// Commits of the mock hub.
var (
	FirstCommit  = strings.Repeat("a", 40)
	SecondCommit = strings.Repeat("b", 40)
)

// Safetensors returns a weight file of bfloat16 tensors with the given sizes in bytes.
func Safetensors(sizes map[string]int64) string {
	type tensor struct {
		DType   string   `json:"dtype"`
		Offsets [2]int64 `json:"data_offsets"`
	}
	header, end := map[string]any{"__metadata__": map[string]string{"format": "mlx"}}, int64(0)
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		header[name] = tensor{"BF16", [2]int64{end, end + sizes[name]}}
		end += sizes[name]
	}
	text, _ := json.Marshal(header)
	data := append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	for i := range end {
		data = append(data, byte(i%251))
	}
	return string(data)
}

// TinyModel returns the files of a model with one weight file.
func TinyModel() map[string]string {
	return map[string]string{
		layout.ConfigFile: TinyConfig, "tokenizer.json": "{}", "merges.txt": "",
		WeightsFile: Safetensors(map[string]int64{"model.embed_tokens.weight": 1000, "model.layers.0.output.weight": 50_000, "lm_head.weight": 200}),
	}
}

// ShardedModel returns the files of a model with two weight files.
func ShardedModel() map[string]string {
	return map[string]string{
		layout.ConfigFile: TinyConfig, "tokenizer.json": "{}",
		layout.IndexFile: `{"weight_map": {"model.embed_tokens.weight": "model-00001-of-00002.safetensors",
			"model.layers.0.w": "model-00002-of-00002.safetensors"}}`,
		"model-00001-of-00002.safetensors": Safetensors(map[string]int64{"model.embed_tokens.weight": 1000}),
		"model-00002-of-00002.safetensors": Safetensors(map[string]int64{"model.layers.0.w": 4000}),
	}
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless the error contains text.
func WantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that says %q", err, text)
	}
}

// RootWith returns a new root in which the tiny model's folder holds files.
func RootWith(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	Must(t, os.Mkdir(filepath.Join(root, TinyFolder), 0o755))
	for name, content := range files {
		Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, TinyFolder, name)), 0o755))
		Must(t, os.WriteFile(filepath.Join(root, TinyFolder, name), []byte(content), 0o644))
	}
	return root
}

// WantFolder checks that a folder holds exactly files, apart from hidden ones.
func WantFolder(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	var listed []string
	Must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(path, ".") {
			listed = append(listed, path)
		}
		return err
	}))
	if len(listed) != len(files) {
		t.Errorf("the folder holds %v", listed)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(got, []byte(want)) {
			t.Errorf("%s is wrong: %d bytes, %v", name, len(got), err)
		}
	}
}

// With returns files with one of them set.
func With(files map[string]string, name, content string) map[string]string {
	files[name] = content
	return files
}

// Without returns files with some left out.
func Without(files map[string]string, names ...string) map[string]string {
	maps.DeleteFunc(files, func(name, _ string) bool { return slices.Contains(names, name) })
	return files
}

// TinyTemplate is a chat template with tags inside a comment and a string.
const TinyTemplate = `{# {% if #}{%- for m in messages %}{{ "{% for '" + m.content }}{% endfor -%}assistant:`

// SizeOf returns the size of a file.
func SizeOf(path string) (size int64, exists bool) { return manifest.File{Path: path}.SizeIn("") }
