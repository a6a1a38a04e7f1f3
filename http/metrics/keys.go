package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// keyUsage has the counters that are labelled by API key name.
type keyUsage struct {
	requests, promptTokens, generationTokens *prometheus.CounterVec
}

func newKeyUsage(with promauto.Factory) keyUsage {
	counters := func(name, help string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"key"})
	}
	return keyUsage{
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
}
