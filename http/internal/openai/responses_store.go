package openai

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"exo/http/internal/access"
	"exo/http/internal/jsonio"
)

const (
	maxRecords     = 1024
	maxRecordBytes = 64 << 20
)

// A record is a stored response. It never changes.
type record struct {
	id    string
	owner string
	body  json.RawMessage
	// items are the whole conversation, so that evicting a record breaks no other. A chain's records share
	// their memory.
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

// A partition is the part of a store that one caller's key can see.
type partition struct {
	*store
	owner string
}

func (s *store) of(r *http.Request) partition { return partition{s, access.CallerOf(r.Context()).ID} }

func (s partition) put(r *record) {
	r.owner = s.owner
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records, s.bytes = append(s.records, r), s.bytes+r.size()
	for len(s.records) > maxRecords || s.bytes > maxRecordBytes {
		s.remove(0)
	}
}

func (s partition) get(id string) (*record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.index(id); i >= 0 {
		return s.records[i], nil
	}
	return nil, notStored("response", id)
}

func (s partition) item(id string) (json.RawMessage, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range slices.Backward(s.records) {
		if item, ok := r.output[id]; ok && r.owner == s.owner {
			return item, nil
		}
	}
	return nil, notStored("item", id)
}

func (s partition) delete(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.index(id)
	if i < 0 {
		return notStored("response", id)
	}
	s.remove(i)
	return nil
}

func (s partition) index(id string) int {
	return slices.IndexFunc(s.records, func(r *record) bool { return r.id == id && r.owner == s.owner })
}

func (s *store) remove(i int) {
	s.bytes -= s.records[i].size()
	s.records = slices.Delete(s.records, i, i+1)
}

func notStored(what, id string) error {
	return &jsonio.Problem{Status: http.StatusNotFound, Message: fmt.Sprintf(
		"%s %.64q is not stored: a node keeps only its own latest responses, for the key that made them, and only until it stops", what, id)}
}
