// Package metrics exports a node's Prometheus metrics. Every label has low cardinality, and none is text
// that a caller chose.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
)

var (
	outcomes = []string{string(inference.Stopped), string(inference.Length), string(inference.Rejected), string(inference.Errored), "refused", "cancelled"}
	causes   = []string{
		string(cluster.CauseSetup), string(cluster.CauseExit), string(cluster.CauseRingAbort), string(cluster.CauseFrozen),
		string(cluster.CauseStalled), string(cluster.CauseStartup), string(cluster.CauseNodeLost),
	}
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
	events           map[effect.EventKind]prometheus.Counter
	inference        *requestMetrics
	keys             *keyUsage
}

// New returns metrics that are all zero.
func New(release string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	// Create every series at zero, or Prometheus would miss its first increase.
	counters := func(name, help, label string, values []string) *prometheus.CounterVec {
		vector := with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	seconds := func(name, help string) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: secondsBuckets})
	}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "exo_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"release": release},
	}).Set(1)

	return &Metrics{
		registry:         registry,
		requests:         counters("exo_requests_total", "Requests that this node accepted, by how they ended.", "outcome", outcomes),
		promptTokens:     counter("exo_prompt_tokens_total", "Prompt tokens of this node's finished requests."),
		generationTokens: counter("exo_generation_tokens_total", "Tokens generated for this node's requests."),
		firstToken:       seconds("exo_time_to_first_token_seconds", "From accepting a request to its first token."),
		failures:         counters("exo_runner_failures_total", "Failures of this node's runners.", "cause", causes),
		recoveries:       counters("exo_recoveries_total", "Failed instances that this node, as master, saw serve again.", "cause", causes),
		recoveryTime:     seconds("exo_recovery_seconds", "From the master hearing of a failure to the instance serving again."),
		events: map[effect.EventKind]prometheus.Counter{
			effect.EventRemotePrefill:   counter("exo_delegated_prefills_total", "Remote prefills that this node requested."),
			effect.EventPrefillFallback: counter("exo_delegated_prefill_failures_total", "Remote prefills that fell back to a local prefill."),
			effect.EventResume:          counter("exo_resumed_requests_total", "Times that this node sent a request again."),
			effect.EventUnreadable:      counter("exo_unreadable_messages_total", "Messages from peers that could not be decoded."),
			effect.EventElection:        counter("exo_master_changes_total", "Times that this node began to lead or to follow."),
			effect.EventPeer:            counter("exo_link_changes_total", "Times that this node gained or lost a link, or moved one to or from a relay."),
			effect.EventMembership:      counter("exo_membership_changes_total", "Times that this node, as master, admitted or removed a member."),
			effect.EventTransfer:        counter("exo_download_source_failures_total", "Times that the hub or a peer failed to give this node a model's files."),
			effect.EventDisk:            counter("exo_event_log_failures_total", "Times that this node's event log became unwritable."),
			effect.EventPaused:          counter("exo_node_pauses_total", "Times that this node was suspended or starved for over two seconds."),
		},
		keys:      newKeyUsage(with),
		inference: &requestMetrics{with: with, models: map[string]*model{}},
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

// CountPeerProblems adds a gauge of the known nodes that this one cannot connect to. Call it at most once.
func (m *Metrics) CountPeerProblems(count func() int) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "exo_peer_problems", Help: "Nodes that are heard of but unreachable, incompatible or without the same key."},
		func() float64 { return float64(count()) },
	))
}

// Event counts one of the core's events.
func (m *Metrics) Event(event effect.Event) {
	switch event.Kind {
	case effect.EventRunnerFailed:
		m.failures.WithLabelValues(string(event.Cause)).Inc()
	case effect.EventRecovery:
		m.recoveries.WithLabelValues(string(event.Cause)).Inc()
		m.recoveryTime.Observe(event.Took.Seconds())
	default:
		if counter, ok := m.events[event.Kind]; ok {
			counter.Inc()
		}
	}
}

// Delivered counts an output. age is the time since its request arrived.
func (m *Metrics) Delivered(output inference.Output, age time.Duration) {
	m.generationTokens.Add(float64(len(output.Tokens)))
	if output.Position == 0 && len(output.Tokens) > 0 {
		m.firstToken.Observe(age.Seconds())
	}
	if finish := output.Finish; finish != nil {
		m.promptTokens.Add(count(finish.PromptTokens))
		m.requests.WithLabelValues(string(finish.Reason)).Inc()
	}
}

// Refused counts a request that the cluster could not serve.
func (m *Metrics) Refused() { m.requests.WithLabelValues("refused").Inc() }

// Cancelled counts a request whose client left, or read too slowly.
func (m *Metrics) Cancelled() { m.requests.WithLabelValues("cancelled").Inc() }
