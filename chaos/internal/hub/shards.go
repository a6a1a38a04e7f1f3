package hub

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

type tensor struct {
	DType   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

// Shard copies a model that has one weight file. The copy has a file for every so many layers, and
// before them one for the rest.
func Shard(from, to string, layersPerFile int) error {
	const whole = "model.safetensors"
	data, err := os.ReadFile(filepath.Join(from, whole))
	if err != nil {
		return err
	}
	start := 8 + binary.LittleEndian.Uint64(data)
	var tensors map[string]tensor
	if err := errors.Join(json.Unmarshal(data[8:start], &tensors), os.CopyFS(to, os.DirFS(from)), os.Remove(filepath.Join(to, whole))); err != nil {
		return err
	}
	delete(tensors, "__metadata__")

	headers, bodies := map[int]map[string]tensor{}, map[int][]byte{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t, part, layer := tensors[name], 0, 0
		if _, err := fmt.Sscanf(name, "model.layers.%d.", &layer); err == nil {
			part = 1 + layer/layersPerFile
		}
		if headers[part] == nil {
			headers[part] = map[string]tensor{}
		}
		before := len(bodies[part])
		bodies[part] = append(bodies[part], data[start:][t.Offsets[0]:t.Offsets[1]]...)
		headers[part][name] = tensor{t.DType, t.Shape, [2]int{before, len(bodies[part])}}
	}

	fileOf := map[string]string{}
	for part, header := range headers {
		file := fmt.Sprintf("model-%05d-of-%05d.safetensors", part+1, len(headers))
		for name := range header {
			fileOf[name] = file
		}
		text, _ := json.Marshal(header)
		content := slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text, bodies[part])
		err = errors.Join(err, os.WriteFile(filepath.Join(to, file), content, 0o644))
	}
	index, _ := json.Marshal(map[string]any{"weight_map": fileOf})
	return errors.Join(err, os.WriteFile(filepath.Join(to, whole+".index.json"), index, 0o644))
}
