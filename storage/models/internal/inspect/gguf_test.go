package inspect

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
	"exo/storage/models/internal/modeltest"
)

// ggufSource has one file, which goes on with zeros up to size. It counts the bytes that are read.
func ggufSource(content string, size int64, read *int64) Source {
	return Source{ID: "org/tiny:x", Files: []manifest.File{{Path: "tiny.gguf", Size: size}}, ReadAt: func(_ string, offset, length int64) ([]byte, error) {
		if *read += length; offset < 0 || offset+length > size {
			return nil, errors.New("a read beyond the file")
		}
		data := make([]byte, length)
		copy(data, content[min(offset, int64(len(content))):])
		return data, nil
	}}
}

func ggufCard(content string) (cluster.Card, error) {
	model, err := ReadGGUF(ggufSource(content, int64(len(content)), new(int64)))
	if err != nil {
		return cluster.Card{}, err
	}
	return model.Card()
}

func withTensors(g modeltest.GGUF, more ...modeltest.Tensor) modeltest.GGUF {
	g.Tensors = slices.Concat(g.Tensors, more)
	return g
}

func TestGGUFCards(t *testing.T) {
	tiny := modeltest.TinyGGUF()
	tied := tiny
	tied.Tensors = tiny.Tensors[:len(tiny.Tensors)-1]
	for name, test := range map[string]struct {
		file   modeltest.GGUF
		differ func(*cluster.Card)
	}{
		"dense":             {tiny, func(*cluster.Card) {}},
		"tied":              {tied, func(c *cluster.Card) { c.Bytes, c.EdgeBytes, c.LookupBytes = c.Bytes-768, c.EdgeBytes-768, 0 }},
		"thinks":            {tiny.Set("tokenizer.chat_template", "{{ '<think>' }}"), func(c *cluster.Card) { c.Thinks = true }},
		"no pooling":        {tiny.Set("llama.pooling_type", uint32(0)), func(*cluster.Card) {}},
		"rank pooling":      {tiny.Set("llama.pooling_type", uint32(4)), func(c *cluster.Card) { c.Kind, c.Cuts, c.KVWidth = cluster.Reranker, nil, 0 }},
		"mean pooling":      {tiny.Set("llama.pooling_type", uint32(1)), func(c *cluster.Card) { c.Kind, c.Cuts, c.KVWidth = cluster.EmbeddingModel, nil, 0 }},
		"no file type":      {tiny.Set("general.file_type", uint32(1024)), func(c *cluster.Card) { c.Quantization = "F32" }},
		"a prediction head": {tiny.Set("llama.nextn_predict_layers", uint32(1)), func(c *cluster.Card) { c.Layers, c.Cuts, c.Bytes = 3, []int{1, 2}, c.Bytes-1280 }},
		"shared caches":     {tiny.Set("llama.attention.shared_kv_layers", uint32(2)), func(c *cluster.Card) { c.Cuts = nil }},
		"latent attention": {
			tiny.Set("llama.attention.key_length", uint32(48)).Set("llama.attention.key_length_mla", uint32(16)),
			func(c *cluster.Card) { c.KVWidth, c.PlainKVWidth = 48, 48 },
		},
		"heads by layer": {tiny.Set("llama.attention.head_count_kv", []uint32{0, 2, 0, 2}), func(c *cluster.Card) { c.KVHeads, c.KVWidth = 2, 128 }},
		"experts in 8-bit floats": {
			withTensors(tiny, modeltest.Tensor{Name: "blk.3.ffn_up_exps.weight", Rows: 8, Type: 43, RowBytes: 32}).
				Set("llama.expert_count", uint32(8)).Set("llama.expert_used_count", uint32(2)),
			func(c *cluster.Card) {
				c.Bytes, c.ExpertBytes, c.UnreadBytes, c.LayerBytes = c.Bytes+256, 256, 192, []int64{1280, 1280, 1280, 1536}
			},
		},
	} {
		want := cluster.Card{
			Model: "org/tiny:x", Format: cluster.GGUF, Family: "llama", Quantization: "Q4_K_M", Bytes: 4*1280 + 1664, EdgeBytes: 1664, LookupBytes: 768,
			Layers: 4, Cuts: []int{1, 2, 3}, HiddenSize: 64, KVHeads: 1, KVWidth: 64, ContextLength: 512, Vocabulary: 3,
		}
		test.differ(&want)
		if got, err := ggufCard(test.file.File()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v (%v), want %+v", name, got, err, want)
		}
	}
}

func patched(content string, at int, value uint64, width int) string {
	return content[:at] + string(binary.LittleEndian.AppendUint64(nil, value)[:width]) + content[at+width:]
}

func TestWhatIsNoGGUFModelIsRefusedByName(t *testing.T) {
	tiny := modeltest.TinyGGUF()
	file := tiny.File()
	for want, content := range map[string]string{
		"is not a GGUF file":          "version https://git-lfs.github.com/spec/v1\n",
		"version 1 of GGUF":           patched(file, 4, 1, 4),
		"big-endian":                  patched(file, 4, 3<<24, 4),
		"claims 1099511627776 tensor": patched(file, 8, 1<<40, 8),
		"has a damaged header":        patched(file, 24, 1<<40, 8),
		"ends inside its header":      file[:200],
		"its tensors need":            file[:len(file)-1],
		"(mmproj)":                    tiny.Set("general.architecture", "clip").File(),
		"a LoRA adapter":              tiny.Set("general.type", "adapter").File(),
		"an importance matrix":        tiny.Set("general.type", "imatrix").File(),
		"only a vocabulary":           modeltest.GGUF{Keys: tiny.Keys}.File(),
		"without an architecture":     tiny.Set("general.architecture", "<b>").File(),
		"a flux file without":         tiny.Set("general.architecture", "flux").File(),
		"cannot have 70000 layers":    tiny.Set("llama.block_count", uint32(70000)).File(),
		"in type 31":                  withTensors(tiny, modeltest.Tensor{Name: "old", Rows: 1, Type: 31}).File(),
		"impossible shape":            withTensors(tiny, modeltest.Tensor{Name: "narrow", Rows: 1, Type: 12}).File(),
		`"output.weight" twice`:       withTensors(tiny, modeltest.Tensor{Name: "output.weight", Rows: 1}).File(),
		"is part 2 of 2":              tiny.Parts("a")["a-00002-of-00002.gguf"],
	} {
		if _, err := ggufCard(content); !errors.Is(err, layout.ErrUnknownModel) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal that says %q", err, want)
		}
	}
}

func TestAnEndlessHeaderIsReadOnlySoFar(t *testing.T) {
	file := modeltest.GGUF{Keys: map[string]any{"tokens": []string{}}}.File()
	var read int64
	_, err := ReadGGUF(ggufSource(patched(file, strings.Index(file, "tokens")+len("tokens")+8, 60<<20, 8), 1<<40, &read))
	if modeltest.WantError(t, err, "goes on beyond 32 MiB"); read > maxGGUFHeaderBytes {
		t.Errorf("%d bytes were read", read)
	}
}

// Whatever happens to a header, it is refused for good, or its pieces are each byte of the file once.
func TestDamagedHeaders(t *testing.T) {
	file := modeltest.TinyGGUF().File()
	headerBytes, accepted := len(file)-(4*1280+1664), 0
	for seed := range uint64(1500) {
		random, content := rand.New(rand.NewPCG(seed, 0)), file
		for range 1 + random.IntN(2) {
			value := []uint64{0, random.Uint64N(64), 1 << random.IntN(64), ^uint64(0), random.Uint64()}[random.IntN(5)]
			content = patched(content, random.IntN(headerBytes), value, 1<<random.IntN(4))
		}
		if random.IntN(8) == 0 {
			content = content[:random.IntN(len(content))]
		}
		src := ggufSource(content, int64(len(content)), new(int64))
		model, err := ReadGGUF(src)
		if err == nil {
			_, err = model.Card()
		}
		if err != nil {
			if !errors.Is(err, layout.ErrUnknownModel) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			continue
		}
		accepted++
		listed, covered := manifest.Manifest{Parts: src.Files, Files: model.Pieces()}, make([]int, len(content))
		_, err = model.Stamp()
		modeltest.Must(t, errors.Join(err, listed.Check()))
		for _, piece := range listed.Files {
			for _, span := range piece.Spans() {
				for at := span.From; at < span.To; at++ {
					covered[at]++
				}
			}
		}
		if slices.Min(covered) != 1 || slices.Max(covered) != 1 {
			t.Fatalf("seed %d: the pieces are %v", seed, listed.Files)
		}
	}
	if accepted == 0 || accepted > 1000 {
		t.Errorf("%d headers were accepted", accepted)
	}
}
