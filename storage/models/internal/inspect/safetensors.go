package inspect

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// A tensor is an entry in the header of a safetensors file.
type tensor struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape,omitempty"`
	Offsets [2]int64 `json:"data_offsets"`
}

func (t tensor) size() int64 { return t.Offsets[1] - t.Offsets[0] }

// prefixBytes begin a safetensors file, and give the length of the JSON that follows.
const prefixBytes = 8

func damagedWeights(src Source, f manifest.File) error {
	return layout.Unknown("%s of %s is cut short or is not a safetensors file", f.Path, src.ID)
}

// readHeader returns the start of a safetensors file, up to its first tensor.
func readHeader(src Source, f manifest.File) ([]byte, error) {
	if f.Size < prefixBytes {
		return nil, damagedWeights(src, f)
	}
	key := headerKey{src.ID, src.Revision, f}
	if header, ok := src.Cache.get(key); ok {
		return header, nil
	}
	prefix, err := src.ReadAt(f.Path, 0, prefixBytes)
	if err != nil {
		return nil, err
	}
	length := int64(binary.LittleEndian.Uint64(prefix))
	if length < 1 || length > min(f.Size-prefixBytes, layout.MaxMetadataBytes) {
		return nil, damagedWeights(src, f)
	}
	text, err := src.ReadAt(f.Path, prefixBytes, length)
	header := slices.Concat(prefix, text)
	if err == nil && src.Cache != nil && json.Valid(text) { // Caching a garbled reply would make the failure permanent.
		src.Cache.put(key, header)
	}
	return header, err
}

// readTensors lists the tensors of a safetensors file. It fails if the file is too short for them.
func readTensors(src Source, f manifest.File) (map[string]tensor, error) {
	header, err := readHeader(src, f)
	if err != nil {
		return nil, err
	}
	return parseTensors(src, f, header)
}

func parseTensors(src Source, f manifest.File, header []byte) (map[string]tensor, error) {
	var tensors map[string]tensor
	if json.Unmarshal(header[prefixBytes:], &tensors) != nil {
		return nil, damagedWeights(src, f)
	}
	delete(tensors, "__metadata__")
	for _, t := range tensors {
		if t.Offsets[0] < 0 || t.size() < 0 || t.Offsets[1] > f.Size-int64(len(header)) {
			return nil, damagedWeights(src, f)
		}
	}
	return tensors, nil
}
