package models

import (
	"encoding/binary"
	"encoding/json"
)

// A tensor is an entry in the header of a safetensors file.
type tensor struct {
	DType   string   `json:"dtype"`
	Offsets [2]int64 `json:"data_offsets"`
}

func (t tensor) size() int64 { return t.Offsets[1] - t.Offsets[0] }

// readTensors reads the header of a safetensors file: its length in eight little-endian bytes,
// then JSON. It refuses a file that is too short for the tensors listed there.
func readTensors(src source, f file) (map[string]tensor, error) {
	const prefixBytes = 8
	damaged := unknown("%s of %s is cut short or is not a safetensors file", f.Path, src.id)
	if f.Size < prefixBytes {
		return nil, damaged
	}
	prefix, err := src.readAt(f.Path, 0, prefixBytes)
	if err != nil {
		return nil, err
	}
	length := int64(binary.LittleEndian.Uint64(prefix))
	if length < 1 || length > min(f.Size-prefixBytes, maxMetadataBytes) {
		return nil, damaged
	}
	header, err := src.readAt(f.Path, prefixBytes, length)
	if err != nil {
		return nil, err
	}
	var tensors map[string]tensor
	if json.Unmarshal(header, &tensors) != nil {
		return nil, damaged
	}
	delete(tensors, "__metadata__")
	for _, t := range tensors {
		if t.Offsets[0] < 0 || t.size() < 0 || t.Offsets[1] > f.Size-prefixBytes-length {
			return nil, damaged
		}
	}
	return tensors, nil
}
