package inspect

import (
	"sync"

	"exo/core/cluster"
	"exo/storage/models/internal/manifest"
)

// cachedHeaderBytes fits the headers of several of the largest models.
const cachedHeaderBytes = 32 << 20

type headerKey struct {
	model  cluster.ModelID
	commit string
	file   manifest.File
}

// A HeaderCache saves two hub requests per weight file when a model is previewed, placed and then
// downloaded. It evicts the oldest entries first.
type HeaderCache struct {
	mu      sync.Mutex
	headers map[headerKey][]byte
	order   []headerKey
	bytes   int
}

// get returns a header that the caller must not change. A nil cache has none.
func (c *HeaderCache) get(key headerKey) ([]byte, bool) {
	if c == nil {
		return nil, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	header, ok := c.headers[key]
	return header, ok
}

func (c *HeaderCache) put(key headerKey, header []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.headers == nil {
		c.headers = map[headerKey][]byte{}
	} else if _, ok := c.headers[key]; ok {
		return
	}
	c.headers[key], c.order, c.bytes = header, append(c.order, key), c.bytes+len(header)
	for c.bytes > cachedHeaderBytes {
		c.bytes -= len(c.headers[c.order[0]])
		delete(c.headers, c.order[0])
		c.order = c.order[1:]
	}
}
