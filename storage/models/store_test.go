package models

import (
	"bytes"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/storage/models/internal/modeltest"
)

func storeOn(t *testing.T, h *modeltest.Hub, config Config) *Store {
	if config.DefaultDir == "" {
		config.DefaultDir = filepath.Join(t.TempDir(), "models")
	}
	config.Endpoint = h.URL
	s := New(config)
	s.hub.FirstBackoff = time.Millisecond
	return s
}

var tinyCard = cluster.Card{Model: modeltest.TinyID, Revision: modeltest.FirstCommit}

func fetchTiny(t *testing.T, store *Store) {
	t.Helper()
	local, err := store.Fetch(t.Context(), tinyCard, nil)
	modeltest.Must(t, err)
	modeltest.WantFolder(t, local.Dir, modeltest.TinyModel())
}

func peerOf(s *Store) Source {
	return Source{Peer: func(ctx context.Context, request []byte, read func(io.Reader) error) error {
		var reply bytes.Buffer
		s.Serve(ctx, request, &reply)
		return read(&reply)
	}}
}

// copyAll copies the files that a share lacks.
func copyAll(t *testing.T, transfer *Transfer, from Source, share cluster.Share) (err error) {
	for _, f := range transfer.Files {
		if share.Needs(f) && !slices.Contains(transfer.Held, f.Path) {
			err = errors.Join(err, transfer.Copy(t.Context(), f.Path, from))
		}
	}
	return err
}

func copyModel(t *testing.T, to *Store, card cluster.Card, from Source) (dir string) {
	t.Helper()
	transfer, err := to.Open(t.Context(), card, []cluster.Share{cluster.WholeModel}, from)
	modeltest.Must(t, err)
	modeltest.Must(t, errors.Join(copyAll(t, transfer, from, cluster.WholeModel), transfer.Close()))
	return transfer.Dir
}

// File names that the formats prescribe.
const (
	modulesFile    = "modules.json"
	sentenceFile   = "sentence_bert_config.json"
	templateFile   = "chat_template.jinja"
	tokenizerFile  = "tokenizer_config.json"
	damagedSuffix  = ".damaged"
	hubCachePrefix = "models--"
)
