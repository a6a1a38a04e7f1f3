package models

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"exo/core/cluster"
)

const tinyID cluster.ModelID = "org/tiny"

const (
	tinyFolder = "org--tiny"
	tinyConfig = `{"model_type": "llama", "architectures": ["LlamaForCausalLM"], "num_hidden_layers": 2,
		"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}`
	weightsFile = "model.safetensors"
	// tinyStamp must be the same in every release.
	tinyStamp = "14f27845243b7d01"
	pageSize  = 3
)

var (
	firstCommit  = strings.Repeat("a", 40)
	secondCommit = strings.Repeat("b", 40)
)

// safetensors returns a weight file of bfloat16 tensors with the given sizes in bytes.
func safetensors(sizes map[string]int64) string {
	header, end := map[string]any{"__metadata__": map[string]string{"format": "mlx"}}, int64(0)
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		header[name] = tensor{DType: "BF16", Offsets: [2]int64{end, end + sizes[name]}}
		end += sizes[name]
	}
	text, _ := json.Marshal(header)
	data := append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	for i := range end {
		data = append(data, byte(i%251))
	}
	return string(data)
}

func tinyModel() map[string]string {
	return map[string]string{
		configFile: tinyConfig, "tokenizer.json": "{}", "merges.txt": "",
		weightsFile: safetensors(map[string]int64{"model.embed_tokens.weight": 1000, "model.layers.0.output.weight": 50_000, "lm_head.weight": 200}),
	}
}

func shardedModel() map[string]string {
	return map[string]string{
		configFile: tinyConfig, "tokenizer.json": "{}",
		indexFile: `{"weight_map": {"model.embed_tokens.weight": "model-00001-of-00002.safetensors",
			"model.layers.0.w": "model-00002-of-00002.safetensors"}}`,
		"model-00001-of-00002.safetensors": safetensors(map[string]int64{"model.embed_tokens.weight": 1000}),
		"model-00002-of-00002.safetensors": safetensors(map[string]int64{"model.layers.0.w": 4000}),
	}
}

// An interceptor sees each request first, and reports whether it has answered it.
type interceptor func(w http.ResponseWriter, r *http.Request) bool

// A mockHub serves one repository as the real hub does.
type mockHub struct {
	*httptest.Server

	mu        sync.Mutex
	commit    string
	files     map[string]string
	intercept interceptor
	requests  []string // Each a path, a space and a range.
}

func newMockHub(t *testing.T, files map[string]string, intercept interceptor) *mockHub {
	h := &mockHub{commit: firstCommit, files: files, intercept: intercept}
	h.Server = httptest.NewServer(h)
	t.Cleanup(h.Close)
	return h
}

func (h *mockHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	h.requests = append(h.requests, r.URL.Path+" "+r.Header.Get("Range"))
	commit, files := h.commit, h.files
	h.mu.Unlock()
	if h.intercept != nil && h.intercept(w, r) {
		return
	}
	path := strings.Replace(r.URL.Path, commit, mainBranch, 1)
	content, isFile := files[strings.TrimPrefix(path, "/org/tiny/resolve/main/")]
	switch {
	case path == "/api/models/org/tiny/revision/main":
		_ = json.NewEncoder(w).Encode(map[string]string{"sha": commit})
	case path == "/api/models/org/tiny/tree/main":
		serveTree(w, r, files)
	case isFile:
		w.Header().Set("X-Repo-Commit", commit)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	default:
		http.NotFound(w, r)
	}
}

func serveTree(w http.ResponseWriter, r *http.Request, files map[string]string) {
	cursor, _ := strconv.Atoi(r.FormValue("cursor"))
	names := slices.Sorted(maps.Keys(files))[cursor:]
	if len(names) > pageSize {
		names = names[:pageSize]
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?recursive=true&cursor=%d>; rel="next"`, r.Host, r.URL.Path, cursor+pageSize))
	}
	var page []map[string]any
	for _, name := range names {
		content := files[name]
		entry := map[string]any{"type": "file", "path": name, "size": len(content)}
		entry["oid"] = fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
		if strings.HasSuffix(name, ".safetensors") {
			entry["oid"], entry["lfs"] = firstCommit, map[string]string{"oid": fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
		}
		page = append(page, entry)
	}
	_ = json.NewEncoder(w).Encode(page)
}

// count returns how many requests so far contained text.
func (h *mockHub) count(text string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(h.requests), func(r string) bool { return !strings.Contains(r, text) }))
}

func (h *mockHub) store(t *testing.T, config Config) *Store {
	if config.DefaultDir == "" {
		config.DefaultDir = filepath.Join(t.TempDir(), "models")
	}
	config.Endpoint = h.URL
	s := New(config)
	s.hub.firstBackoff = time.Millisecond
	return s
}

// onWeights has serve answer the first n requests for the weight file.
func onWeights(n int, serve http.HandlerFunc) interceptor {
	turns := make(chan struct{}, n)
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, weightsFile) {
			return false
		}
		select {
		case turns <- struct{}{}:
			serve(w, r)
			return true
		default:
			return false
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that says %q", err, text)
	}
}

// rootWith returns a new root in which the tiny model's folder holds files.
func rootWith(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	must(t, os.Mkdir(filepath.Join(root, tinyFolder), 0o755))
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, tinyFolder, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(root, tinyFolder, name), []byte(content), 0o644))
	}
	return root
}

// wantFolder checks that a folder holds exactly files, apart from hidden ones.
func wantFolder(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	listed, _, err := listFolder(dir)
	must(t, err)
	if len(listed) != len(files) {
		t.Errorf("the folder holds %v", listed)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(got, []byte(want)) {
			t.Errorf("%s is wrong: %d bytes, %v", name, len(got), err)
		}
	}
}

// with returns files with one of them set, and without returns them with some left out.
func with(files map[string]string, name, content string) map[string]string {
	files[name] = content
	return files
}

func without(files map[string]string, names ...string) map[string]string {
	maps.DeleteFunc(files, func(name, _ string) bool { return slices.Contains(names, name) })
	return files
}
