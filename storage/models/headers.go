package models

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/google/renameio/v2"

	"exo/core/cluster"
)

// headersDir has the header of every weight file of a model. With them a shard's folder describes
// the whole model, and the runner's folder.py makes stand-ins for the files of other ranks.
const headersDir = ".exo-headers"

const parallelReads = 16

var (
	layerTensor = regexp.MustCompile(`^(?:(?:model|language_model|text_model|transformer|backbone)\.)*(?:layers|h|blocks)\.(\d{1,4})\.`)
	// Rank 0 alone reads these, beside the embedding and the head.
	outerTensor = regexp.MustCompile(`^(?:(?:model|language_model|text_model|transformer|backbone)\.)*(?:norm|norm_f|ln_f)\.|vision|visual|audio|multi_modal|connector|mm_projector`)
)

// readHeaders returns those of a model's weight files. A single file is needed whole, so it has none.
func readHeaders(src source) (headers map[string][]byte, err error) {
	weights := slices.DeleteFunc(slices.Clone(src.files), func(f file) bool { return !matches(f.Path, weightPatterns) })
	if len(weights) < 2 {
		return nil, nil
	}
	headers = map[string][]byte{}
	var mu sync.Mutex
	err = readEach(weights, func(f file) error {
		header, err := readHeader(src, f)
		mu.Lock()
		defer mu.Unlock()
		headers[f.Path] = header
		return err
	})
	if err != nil {
		return nil, err
	}
	return headers, nil
}

// readEach reads a little of many files at once, since each read may be a round trip to the hub.
// It begins no more after the first error.
func readEach(files []file, read func(file) error) error {
	var first atomic.Pointer[error]
	inParallel(files, parallelReads, func(f file) {
		if first.Load() != nil {
			return
		}
		if err := read(f); err != nil {
			first.CompareAndSwap(nil, &err)
		}
	})
	if err := first.Load(); err != nil {
		return *err
	}
	return nil
}

func writeHeaders(dir string, headers map[string][]byte) error {
	dir = filepath.Join(dir, headersDir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, header := range headers {
		// A runner may be reading the one that is there.
		if err := renameio.WriteFile(filepath.Join(dir, name), header, 0o644, renameio.WithTempDir(dir)); err != nil {
			return err
		}
	}
	return nil
}

// layerOf returns the layer of the language model that a tensor belongs to.
func layerOf(name string) (layer int, ok bool) {
	if match := layerTensor.FindStringSubmatch(name); match != nil {
		layer, _ = strconv.Atoi(match[1])
		return layer, layer < cluster.MaxLayers
	}
	return 0, false
}

// shareIn returns the part of a model that is in a weight file. A tensor of unknown use makes it a
// file that every rank needs.
func shareIn(header []byte) (share cluster.Share) {
	var tensors map[string]json.RawMessage
	if len(header) < prefixBytes || json.Unmarshal(header[prefixBytes:], &tensors) != nil {
		return cluster.Share{}
	}
	delete(tensors, "__metadata__")
	for name := range tensors {
		switch layer, ok := layerOf(name); {
		case ok && share.EndLayer == 0:
			share.StartLayer, share.EndLayer = layer, layer+1
		case ok:
			share.StartLayer, share.EndLayer = min(share.StartLayer, layer), max(share.EndLayer, layer+1)
		case isEdge(name) || outerTensor.MatchString(name):
			share.Edges = true
		default:
			return cluster.Share{}
		}
	}
	return share
}
