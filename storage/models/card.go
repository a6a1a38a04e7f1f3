package models

import (
	"context"
	"fmt"
	"slices"

	"exo/core/cluster"
)

// maxMetadataBytes bounds what is read into memory: a configuration, an index, a header or a page.
const maxMetadataBytes = 64 << 20

// A file is one file of a model.
type file struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Hash is the SHA-256 of the content, or its SHA-1 as a Git blob, in hex. Only the hub gives it.
	Hash string `json:"hash"`
}

// A source is a model's files, on the hub or in a folder. Both give the same card.
type source struct {
	id       cluster.ModelID
	revision string
	files    []file
	// readAt returns exactly length bytes of a file.
	readAt func(path string, offset, length int64) ([]byte, error)
	// headers is nil where reading again costs little.
	headers *headerCache
}

func (s source) find(path string) (file, bool) {
	i := slices.IndexFunc(s.files, func(f file) bool { return f.Path == path })
	if i < 0 {
		return file{}, false
	}
	return s.files[i], true
}

// readText returns a whole file, in UTF-8.
func (s source) readText(f file) ([]byte, error) {
	if f.Size == 0 || f.Size > maxMetadataBytes {
		return nil, unknown("%s of %s cannot be %d bytes long", f.Path, s.id, f.Size)
	}
	data, err := s.readAt(f.Path, 0, f.Size)
	return plainUTF8(data), err
}

// Card describes a model: from a complete local copy if there is one, without any request, and
// otherwise from the hub's latest commit, without writing anything. Its splits are all
// that the configuration allows, whether or not a runner can carry them out.
func (s *Store) Card(ctx context.Context, id cluster.ModelID) (cluster.Card, error) {
	if err := CheckID(string(id)); err != nil {
		return cluster.Card{}, err
	}
	local, absence := s.lookUp(cluster.Card{Model: id})
	if absence == nil {
		return local.Card, nil
	}
	if s.config.Offline {
		return cluster.Card{}, unknown("%v, and this node is offline: copy the model here, or start without --offline", absence)
	}
	repo, err := s.hub.open(ctx, id, "")
	if err != nil {
		return cluster.Card{}, err
	}
	return describe(repo.source(ctx))
}

// describe makes a model's card.
func describe(src source) (cluster.Card, error) {
	if isDiffusion(src.files) {
		return describeDiffusion(src)
	}
	if isTower(src.files) {
		return describeTower(src)
	}
	config, err := readConfig(src)
	if err != nil {
		return cluster.Card{}, err
	}
	weights, err := findWeights(src)
	if err != nil {
		return cluster.Card{}, err
	}
	if !slices.ContainsFunc(src.files, func(f file) bool { return matches(f.Path, vocabularyPatterns) }) {
		return cluster.Card{}, unknown("%s has no tokenizer", src.id)
	}
	tally, err := countTensors(src, weights)
	if err != nil {
		return cluster.Card{}, err
	}
	card := config.card(tally.dtype())
	card.Model, card.Revision, card.Bytes = src.id, src.revision, totalSize(weights)
	if config.hasVisionEncoder(tally) {
		card.Kind = cluster.MultimodalModel
	}
	tally.apportion(&card, config.languageModel())
	if config.embeds(src) {
		card, err = asEncoder(card, src)
	} else {
		card.Thinks, err = thinks(src)
	}
	if err != nil {
		return cluster.Card{}, err
	}
	if err := card.Check(); err != nil {
		return cluster.Card{}, unknownError(fmt.Sprintf("%v: check its %s", err, configFile))
	}
	return card, nil
}

func totalSize(files []file) (total int64) {
	for _, f := range files {
		total += f.Size
	}
	return total
}
