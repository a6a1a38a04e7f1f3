package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"exo/core/cluster"
	"exo/core/inference"
)

const (
	modelLabel = "model_name"
	// Models beyond maxModels share the label value otherModel.
	maxModels  = 64
	otherModel = "other"
)

var (
	secondsBuckets  = prometheus.ExponentialBuckets(1.0/64, 2, 15)
	perTokenBuckets = prometheus.ExponentialBuckets(1.0/512, 2, 14)
	tokensBuckets   = prometheus.ExponentialBuckets(1, 4, 11)
)

// requestMetrics holds the per-model metrics, which are named as in vLLM.
type requestMetrics struct {
	with promauto.Factory

	mu     sync.Mutex
	models map[string]*model
}

type model struct {
	interToken, endToEnd, queue, prefill, decode, promptTokens, generationTokens prometheus.Histogram
	prefixQueries, prefixHits, drafted, accepted                                 prometheus.Counter
	successes                                                                    map[inference.FinishReason]prometheus.Counter
}

func (in *requestMetrics) of(name string) *model {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.models[name] == nil && len(in.models) >= maxModels {
		name = otherModel
	}
	if in.models[name] == nil {
		in.models[name] = newModel(in.with, prometheus.Labels{modelLabel: name})
	}
	return in.models[name]
}

func newModel(with promauto.Factory, labels prometheus.Labels) *model {
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets, ConstLabels: labels})
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels})
	}
	successes := with.NewCounterVec(prometheus.CounterOpts{
		Name: "exo_request_success_total", Help: "Requests that were answered to the end.", ConstLabels: labels,
	}, []string{"finished_reason"})
	return &model{
		interToken:       histogram("exo_inter_token_latency_seconds", "From one token of an answer to the next.", perTokenBuckets),
		endToEnd:         histogram("exo_e2e_request_latency_seconds", "From accepting a request to its last token.", secondsBuckets),
		queue:            histogram("exo_request_queue_time_seconds", "From accepting a request to a runner starting on its prompt.", secondsBuckets),
		prefill:          histogram("exo_request_prefill_time_seconds", "From a runner starting on a prompt to the first token.", secondsBuckets),
		decode:           histogram("exo_request_decode_time_seconds", "From the first token of an answer to its last.", secondsBuckets),
		promptTokens:     histogram("exo_request_prompt_tokens", "The length of each prompt.", tokensBuckets),
		generationTokens: histogram("exo_request_generation_tokens", "The length of each answer.", tokensBuckets),
		prefixQueries:    counter("exo_prefix_cache_queries_total", "Prompt tokens of answered requests."),
		prefixHits:       counter("exo_prefix_cache_hits_total", "Prompt tokens that came from the prefix cache."),
		drafted:          counter("exo_spec_decode_num_draft_tokens_total", "Draft tokens that were proposed."),
		accepted:         counter("exo_spec_decode_num_accepted_tokens_total", "Draft tokens that were accepted."),
		successes: map[inference.FinishReason]prometheus.Counter{
			inference.Stopped: successes.WithLabelValues(string(inference.Stopped)), inference.Length: successes.WithLabelValues(string(inference.Length)),
		},
	}
}

// A Request measures one request. It is not safe for concurrent use.
type Request struct {
	metrics *Metrics
	name    cluster.ModelID
	// model is nil until a runner has generated a token, so that callers cannot create labels with made-up
	// names.
	model                 *model
	firstAttempt          uint64
	firstToken, lastToken time.Duration
}

// Request starts measuring a request for a model.
func (m *Metrics) Request(model cluster.ModelID) *Request { return &Request{metrics: m, name: model} }

// Delivered calls [Metrics.Delivered], and also updates the per-model metrics.
func (r *Request) Delivered(output inference.Output, age time.Duration) {
	if output.Image != nil {
		return // An image's token is a placeholder.
	}
	r.metrics.Delivered(output, age)
	if len(output.Tokens) > 0 {
		if r.model == nil {
			r.model, r.firstAttempt, r.firstToken = r.metrics.inference.of(label(string(r.name))), output.Attempt, age
		} else {
			r.model.interToken.Observe((age - r.lastToken).Seconds())
		}
		r.lastToken = age
	}
	if output.Finish != nil && r.model != nil && r.model.successes[output.Finish.Reason] != nil {
		r.succeeded(output.Finish, output.Attempt != r.firstAttempt, age)
	}
}

func (r *Request) succeeded(f *inference.Finish, resumed bool, age time.Duration) {
	m := r.model
	m.successes[f.Reason].Inc()
	m.endToEnd.Observe(age.Seconds())
	m.decode.Observe((age - r.firstToken).Seconds())
	m.promptTokens.Observe(count(f.PromptTokens))
	m.generationTokens.Observe(count(f.CompletionTokens))
	m.prefixQueries.Add(count(f.PromptTokens))
	m.prefixHits.Add(count(f.CachedTokens))
	m.drafted.Add(count(f.DraftedTokens))
	m.accepted.Add(count(f.AcceptedTokens))
	// PromptRate covers only the last attempt, from leaving the queue to the first token.
	if !resumed && f.PromptRate > 0 {
		prefill := min(count(f.PromptTokens-f.CachedTokens)/f.PromptRate, r.firstToken.Seconds())
		m.prefill.Observe(prefill)
		m.queue.Observe(r.firstToken.Seconds() - prefill)
	}
}

// count clamps a number from another node, since a counter panics on a negative one.
func count(n int) float64 { return float64(max(n, 0)) }
