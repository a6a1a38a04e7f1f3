package inspect

import (
	"encoding/binary"
	"reflect"
	"testing"
	"unicode/utf16"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
	"exo/storage/models/internal/modeltest"
)

func TestFilesInUTF16ReadLikeCleanOnes(t *testing.T) {
	read := func(files map[string]string) cluster.Card {
		card, err := cardOf(files)
		modeltest.Must(t, err)
		return card
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		files := modeltest.ShardedModel()
		for _, name := range []string{layout.ConfigFile, layout.IndexFile} {
			data, err := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+files[name])))
			modeltest.Must(t, err)
			files[name] = string(data)
		}
		if got, want := read(files), read(modeltest.ShardedModel()); !reflect.DeepEqual(got, want) {
			t.Errorf("%v: got %+v, want %+v", order, got, want)
		}
	}
}

func TestACardKnowsUnevenLayersAndIdleExperts(t *testing.T) {
	files := modeltest.With(modeltest.TinyModel(), layout.ConfigFile, `{"num_hidden_layers": 2, "hidden_size": 8, "num_experts": 4, "num_experts_per_tok": 1}`)
	files[modeltest.WeightsFile] = modeltest.Safetensors(map[string]int64{"model.layers.0.mlp.w": 1000, "model.layers.1.mlp.switch_mlp.w": 8000})
	card, err := cardOf(files)
	if err != nil || !reflect.DeepEqual(card.LayerBytes, []int64{1000, 8000}) || card.UnreadBytes != 6000 {
		t.Errorf("got %+v, %v", card, err)
	}
}

// cardOf describes a model whose files are in memory.
func cardOf(files map[string]string) (cluster.Card, error) {
	src := Source{ID: modeltest.TinyID, ReadAt: func(path string, offset, length int64) ([]byte, error) {
		return []byte(files[path][offset:][:length]), nil
	}}
	for path, content := range files {
		src.Files = append(src.Files, manifest.File{Path: path, Size: int64(len(content))})
	}
	card, err := Card(src)
	if err == nil {
		card.Stamp, err = Stamp(src)
	}
	return card, err
}
