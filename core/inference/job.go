package inference

// RequestID is chosen by the node that accepts a request, which is then its owner.
type RequestID string

// A Job is one attempt at a request.
type Job struct {
	Request RequestID `cbor:"1,keyasint" json:"request"`
	// Attempt is higher than that of every job that the owner has sent before, for any request.
	Attempt uint64 `cbor:"2,keyasint" json:"attempt"`
	Prompt  Prompt `cbor:"3,keyasint" json:"prompt"`
	// Replay is the output of earlier attempts. The runner prefills it and continues, without emitting its
	// text again.
	Replay []int32 `cbor:"4,keyasint,omitempty" json:"replay,omitempty"`
	// AllowRemotePrefill lets the runner ask for a long prompt to be prefilled by a linked instance. Rank
	// 0's node sets it.
	AllowRemotePrefill bool `cbor:"-" json:"may_prefill_remotely,omitempty"`
	// AdapterDir is where rank 0's node has the prompt's adapter.
	AdapterDir string `cbor:"-" json:"adapter_dir,omitempty"`
}

// An Output is all that one step of a runner produced for one job, and is accepted or dropped as a unit. It
// has tokens, a Finish or both, or else only reports Prefill progress.
type Output struct {
	Request RequestID `cbor:"1,keyasint" json:"request"`
	Attempt uint64    `cbor:"2,keyasint" json:"attempt"`
	// Position is how many tokens the request had produced before these, replayed ones included.
	Position int     `cbor:"3,keyasint,omitempty" json:"position"`
	Tokens   []int32 `cbor:"4,keyasint,omitempty" json:"tokens,omitempty"`
	// Text is the detokenized output. Text that could begin a stop string is held back.
	Text string `cbor:"5,keyasint,omitempty" json:"text,omitempty"`
	// Logprobs has one entry for each token, if the prompt asked.
	Logprobs []Logprob `cbor:"6,keyasint,omitempty" json:"logprobs,omitempty"`
	Prefill  *Prefill  `cbor:"7,keyasint,omitempty" json:"prefill,omitempty"`
	Finish   *Finish   `cbor:"8,keyasint,omitempty" json:"finish,omitempty"`
	// Reasoning comes before Text, and Calls after it.
	Reasoning string     `cbor:"9,keyasint,omitempty" json:"reasoning,omitempty"`
	Calls     []ToolCall `cbor:"10,keyasint,omitempty" json:"calls,omitempty"`
	// More continues the call that an earlier output left open, and comes before all else.
	More *ToolCall `cbor:"120,keyasint,omitempty" json:"more,omitempty"`
	// Echo has the prompt's tokens, with their log probabilities if those were asked for. It comes with the
	// answer's first token.
	Echo []Logprob `cbor:"121,keyasint,omitempty" json:"echo,omitempty"`
	// Trace comes with some of the outputs that advance, if the prompt asked.
	Trace *Trace `cbor:"11,keyasint,omitempty" json:"trace,omitempty"`

	Image *GeneratedImage `cbor:"12,keyasint,omitempty" json:"picture,omitempty"`

	Transcript *Transcript `cbor:"90,keyasint,omitempty" json:"transcript,omitempty"`
}

// Advances reports whether the output is part of the answer, and so must not be lost.
func (o Output) Advances() bool { return len(o.Tokens) > 0 || o.Finish != nil }

// A Logprob is a token's text and natural log probability.
type Logprob struct {
	// Bytes is the token's text, which need not be whole UTF-8.
	Bytes   []byte    `cbor:"1,keyasint"           json:"bytes"`
	Logprob float64   `cbor:"2,keyasint"           json:"logprob"`
	Top     []Logprob `cbor:"3,keyasint,omitempty" json:"top,omitempty"`
}

// Prefill is the progress of a prefill, in tokens. The first, with Done zero, acknowledges the job.
type Prefill struct {
	Done  int `cbor:"1,keyasint,omitempty" json:"done"`
	Total int `cbor:"2,keyasint,omitempty" json:"total"`
}

// A Finish ends a request.
type Finish struct {
	Reason FinishReason `cbor:"1,keyasint" json:"reason"`
	// StopString is the one that matched, if any.
	StopString string `cbor:"2,keyasint,omitempty" json:"stop_string,omitempty"`
	// Error says what was wrong, for Rejected and Errored. Field is the part of the request at fault.
	Error string `cbor:"3,keyasint,omitempty" json:"error,omitempty"`
	Field string `cbor:"4,keyasint,omitempty" json:"field,omitempty"`

	PromptTokens     int `cbor:"5,keyasint,omitempty" json:"prompt_tokens,omitempty"`
	CompletionTokens int `cbor:"6,keyasint,omitempty" json:"completion_tokens,omitempty"`
	// The rates, in tokens a second, are those of the last attempt.
	PromptRate     float64 `cbor:"7,keyasint,omitempty" json:"prompt_rate,omitempty"`
	GenerationRate float64 `cbor:"8,keyasint,omitempty" json:"generation_rate,omitempty"`
	PeakBytes      int64   `cbor:"9,keyasint,omitempty" json:"peak_bytes,omitempty"`
	// CachedTokens of the prompt came from the prefix cache.
	CachedTokens int `cbor:"10,keyasint,omitempty" json:"cached_tokens,omitempty"`
	// The last attempt proposed DraftedTokens, of which the model accepted AcceptedTokens.
	DraftedTokens  int `cbor:"11,keyasint,omitempty" json:"drafted_tokens,omitempty"`
	AcceptedTokens int `cbor:"12,keyasint,omitempty" json:"accepted_tokens,omitempty"`
	// ReasoningTokens are among the CompletionTokens.
	ReasoningTokens int `cbor:"13,keyasint,omitempty" json:"reasoning_tokens,omitempty"`
	// Embeddings has a vector for each text to Embed, as little-endian float32s.
	Embeddings [][]byte `cbor:"14,keyasint,omitempty" json:"embeddings,omitempty"`
	// Scores has one for each text to Rerank.
	Scores []float64 `cbor:"90,keyasint,omitempty" json:"scores,omitempty"`
	// TooLong says that a prompt was Rejected because its PromptTokens, perhaps an estimate, fill
	// ContextLength. That is less than the model's own context if memory is short.
	TooLong       bool `cbor:"15,keyasint,omitempty" json:"too_long,omitempty"`
	ContextLength int  `cbor:"17,keyasint,omitempty" json:"context_length,omitempty"`
	// Overloaded says that a job Errored only because the runner's queue was full.
	Overloaded bool `cbor:"16,keyasint,omitempty" json:"overloaded,omitempty"`

	// Tokens are the result of Tokenize, and Pieces their names in the vocabulary.
	Tokens []int32  `cbor:"120,keyasint,omitempty" json:"tokens,omitempty"`
	Pieces []string `cbor:"121,keyasint,omitempty" json:"pieces,omitempty"`

	// RemotePrefillTokens of the prompt were prefilled by a linked instance.
	RemotePrefillTokens int `cbor:"20,keyasint,omitempty" json:"remote_tokens,omitempty"`
}

// FinishReason says why a runner ended a job.
type FinishReason string

// The reasons for a Finish.
const (
	Stopped  FinishReason = "stop"     // An end-of-sequence token or a stop string.
	Length   FinishReason = "length"   // MaxTokens, or the end of the context.
	Rejected FinishReason = "rejected" // The request's own fault, such as a prompt beyond the context.
	Errored  FinishReason = "error"    // Anything else that ends only this job.
)
