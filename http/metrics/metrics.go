// Package metrics exports a node's figures to Prometheus. Every label has few values, and none is
// text that a caller chose.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"exo/core"
	"exo/core/effect"
	"exo/core/wire"
)

// Metrics counts what a node does. It is safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry

	requests         *prometheus.CounterVec
	promptTokens     prometheus.Counter
	generationTokens prometheus.Counter
	firstToken       prometheus.Histogram
	failures         *prometheus.CounterVec
	recoveries       *prometheus.CounterVec
	recoveryTime     prometheus.Histogram
	notes            map[effect.NoteKind]prometheus.Counter
}

// New returns metrics that are all zero.
func New(release string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	counters := func(name, help, label string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	seconds := func(name, help string) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(1.0/64, 2, 15)})
	}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "exo_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"release": release},
	}).Set(1)

	return &Metrics{
		registry:         registry,
		requests:         counters("exo_requests_total", "Requests that this node accepted, by how they ended.", "outcome"),
		promptTokens:     counter("exo_prompt_tokens_total", "Prompt tokens of this node's finished requests."),
		generationTokens: counter("exo_generation_tokens_total", "Tokens generated for this node's requests."),
		firstToken:       seconds("exo_time_to_first_token_seconds", "From accepting a request to its first token."),
		failures:         counters("exo_runner_failures_total", "Verdicts on this node's runners.", "cause"),
		recoveries:       counters("exo_recoveries_total", "Failed instances that this node, as master, saw serve again.", "cause"),
		recoveryTime:     seconds("exo_recovery_seconds", "From the master hearing of a failure to the instance serving again."),
		notes: map[effect.NoteKind]prometheus.Counter{
			effect.NoteResume:     counter("exo_resumed_requests_total", "Times that this node sent a request again."),
			effect.NoteUnreadable: counter("exo_unreadable_messages_total", "Messages from peers that could not be decoded."),
			effect.NoteElection:   counter("exo_master_changes_total", "Times that this node began to lead or to follow."),
		},
	}
}

// Handler serves the metrics, together with gauges read from view and a count of the messages that
// the mesh could not send. It may be called once.
func (m *Metrics) Handler(view func() core.View, dropped func() uint64) http.Handler {
	m.registry.MustRegister(viewCollector(view), prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "exo_dropped_messages_total", Help: "Messages to peers that could not be sent."},
		func() float64 { return float64(dropped()) },
	))
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Note counts what a note tells of.
func (m *Metrics) Note(note effect.Note) {
	switch note.Kind {
	case effect.NoteVerdict:
		m.failures.WithLabelValues(string(note.Cause)).Inc()
	case effect.NoteRecovery:
		m.recoveries.WithLabelValues(string(note.Cause)).Inc()
		m.recoveryTime.Observe(note.Took.Seconds())
	default:
		if counter, ok := m.notes[note.Kind]; ok {
			counter.Inc()
		}
	}
}

// Delivered counts a piece of the answer to a request of the given age.
func (m *Metrics) Delivered(output wire.Output, age time.Duration) {
	m.generationTokens.Add(float64(len(output.Tokens)))
	if output.Position == 0 && len(output.Tokens) > 0 {
		m.firstToken.Observe(age.Seconds())
	}
	if finish := output.Finish; finish != nil {
		m.promptTokens.Add(float64(max(finish.PromptTokens, 0)))
		m.requests.WithLabelValues(string(finish.Reason)).Inc()
	}
}

// Refused counts a request that the cluster could not serve.
func (m *Metrics) Refused() { m.requests.WithLabelValues("refused").Inc() }

// Cancelled counts a request whose client left, or read too slowly.
func (m *Metrics) Cancelled() { m.requests.WithLabelValues("cancelled").Inc() }
