package openai

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"exo/http/internal/jsonio"
)

const (
	maxRecords     = 1024
	maxRecordBytes = 64 << 20
)

// A record is a stored response. It never changes.
type record struct {
	id   string
	body json.RawMessage
	// items are the whole conversation, so that no record needs another. Those of one chain share memory.
	items []json.RawMessage
	// output has the response's own items, by id.
	output map[string]json.RawMessage
}

func (r *record) size() int {
	const sliceBytes = 24
	size := len(r.body)
	for _, item := range r.items {
		size += len(item) + sliceBytes
	}
	return size
}

// A store keeps the latest responses in memory, and nowhere else.
type store struct {
	mu      sync.Mutex
	records []*record // oldest first
	bytes   int
}

func (s *store) put(r *record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records, s.bytes = append(s.records, r), s.bytes+r.size()
	for len(s.records) > maxRecords || s.bytes > maxRecordBytes {
		s.remove(0)
	}
}

func (s *store) get(id string) (*record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.index(id); i >= 0 {
		return s.records[i], nil
	}
	return nil, notStored("response", id)
}

func (s *store) item(id string) (json.RawMessage, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range slices.Backward(s.records) {
		if item, ok := r.output[id]; ok {
			return item, nil
		}
	}
	return nil, notStored("item", id)
}

func (s *store) forget(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.index(id)
	if i < 0 {
		return notStored("response", id)
	}
	s.remove(i)
	return nil
}

func (s *store) index(id string) int {
	return slices.IndexFunc(s.records, func(r *record) bool { return r.id == id })
}

func (s *store) remove(i int) {
	s.bytes -= s.records[i].size()
	s.records = slices.Delete(s.records, i, i+1)
}

func notStored(what, id string) error {
	return &jsonio.Problem{Status: http.StatusNotFound, Message: fmt.Sprintf(
		"%s %.64q is not stored: a node keeps only its own latest responses, and only until it stops", what, id)}
}
