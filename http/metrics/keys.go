package metrics

import (
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"exo/core/cluster"
)

// keyUsage has the counters that are labelled by API key name.
type keyUsage struct {
	requests, promptTokens, generationTokens *prometheus.CounterVec

	mu sync.Mutex
	// totals repeat the counters, which only a scrape can read.
	totals map[string]cluster.KeyUsage
}

func newKeyUsage(with promauto.Factory) *keyUsage {
	counters := func(name, help string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"key"})
	}
	return &keyUsage{
		totals:           map[string]cluster.KeyUsage{},
		requests:         counters("exo_key_requests_total", "Requests for a model that this node took from each API key."),
		promptTokens:     counters("exo_key_prompt_tokens_total", "Prompt tokens of each API key's requests."),
		generationTokens: counters("exo_key_generation_tokens_total", "Tokens generated for each API key."),
	}
}

// Used adds to a key's usage. With zeros, it only creates the key's series.
func (m *Metrics) Used(key string, requests, promptTokens, generationTokens int) {
	m.keys.requests.WithLabelValues(key).Add(count(requests))
	m.keys.promptTokens.WithLabelValues(key).Add(count(promptTokens))
	m.keys.generationTokens.WithLabelValues(key).Add(count(generationTokens))

	m.keys.mu.Lock()
	defer m.keys.mu.Unlock()
	total := m.keys.totals[key]
	total.Name = key
	total.Requests += int64(count(requests))
	total.PromptTokens += int64(count(promptTokens))
	total.Tokens += int64(count(generationTokens))
	m.keys.totals[key] = total
}

// Usage returns each key's totals, in no order.
func (m *Metrics) Usage() []cluster.KeyUsage {
	m.keys.mu.Lock()
	defer m.keys.mu.Unlock()
	return slices.Collect(maps.Values(m.keys.totals))
}
