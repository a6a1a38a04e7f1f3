package wire

// The types here also cross the pipe to the runner, under their JSON names.

// A Job is one attempt at a request.
type Job struct {
	Request RequestID `cbor:"1,keyasint" json:"request"`
	// Attempt is higher than that of every job that the owner has sent before, for any request.
	Attempt uint64 `cbor:"2,keyasint" json:"attempt"`
	Prompt  Prompt `cbor:"3,keyasint" json:"prompt"`
	// Replay is the output of earlier attempts. The runner goes on from there, and releases
	// nothing that those tokens have released already.
	Replay []int32 `cbor:"4,keyasint,omitempty" json:"replay,omitempty"`
}

// A Prompt is a request in no API's dialect. The core only takes fingerprints of its messages.
type Prompt struct {
	Messages []ChatMessage `cbor:"1,keyasint" json:"messages"`
	// MaxTokens of zero leaves the context as the only limit.
	MaxTokens int      `cbor:"2,keyasint,omitempty" json:"max_tokens,omitempty"`
	Stop      []string `cbor:"3,keyasint,omitempty" json:"stop,omitempty"`
	// Seed and Date (YYYY-MM-DD, for templates that print it) are the same in every attempt.
	Seed     uint64   `cbor:"4,keyasint,omitempty" json:"seed"`
	Date     string   `cbor:"5,keyasint,omitempty" json:"date,omitempty"`
	Sampling Sampling `cbor:"6,keyasint"           json:"sampling"`
	// Logprobs asks for each token's log probability, and for TopLogprobs alternatives.
	Logprobs    bool `cbor:"7,keyasint,omitempty" json:"logprobs,omitempty"`
	TopLogprobs int  `cbor:"8,keyasint,omitempty" json:"top_logprobs,omitempty"`
	// Thinking and ReasoningEffort are passed to the chat template when set.
	Thinking        *bool  `cbor:"9,keyasint,omitempty"  json:"thinking,omitempty"`
	ReasoningEffort string `cbor:"10,keyasint,omitempty" json:"reasoning_effort,omitempty"`
}

// A ChatMessage is one turn of a conversation.
type ChatMessage struct {
	// Role is "system", "user", "assistant" or "tool".
	Role    string `cbor:"1,keyasint"           json:"role"`
	Content string `cbor:"2,keyasint"           json:"content"`
	Name    string `cbor:"3,keyasint,omitempty" json:"name,omitempty"`
}

// Sampling says how to choose tokens. The runner has a default for each field that is nil.
type Sampling struct {
	Temperature       *float64 `cbor:"1,keyasint,omitempty" json:"temperature,omitempty"`
	TopP              *float64 `cbor:"2,keyasint,omitempty" json:"top_p,omitempty"`
	TopK              *int     `cbor:"3,keyasint,omitempty" json:"top_k,omitempty"`
	MinP              *float64 `cbor:"4,keyasint,omitempty" json:"min_p,omitempty"`
	RepetitionPenalty *float64 `cbor:"5,keyasint,omitempty" json:"repetition_penalty,omitempty"`
	RepetitionWindow  *int     `cbor:"6,keyasint,omitempty" json:"repetition_window,omitempty"`
	PresencePenalty   *float64 `cbor:"7,keyasint,omitempty" json:"presence_penalty,omitempty"`
	FrequencyPenalty  *float64 `cbor:"8,keyasint,omitempty" json:"frequency_penalty,omitempty"`
}

// An Output is all that one step of a runner produced for one job. It is taken whole or not at all.
// It has tokens, or a Finish, or both; or else it only reports Prefill.
type Output struct {
	Request RequestID `cbor:"1,keyasint" json:"request"`
	Attempt uint64    `cbor:"2,keyasint" json:"attempt"`
	// Position is how many tokens the request had produced before these, replayed ones included.
	Position int     `cbor:"3,keyasint,omitempty" json:"position"`
	Tokens   []int32 `cbor:"4,keyasint,omitempty" json:"tokens,omitempty"`
	// Text is what the step released. Text that could begin a stop string is held back.
	Text string `cbor:"5,keyasint,omitempty" json:"text,omitempty"`
	// Logprobs has one entry for each token, if the prompt asked.
	Logprobs []Logprob `cbor:"6,keyasint,omitempty" json:"logprobs,omitempty"`
	Prefill  *Prefill  `cbor:"7,keyasint,omitempty" json:"prefill,omitempty"`
	Finish   *Finish   `cbor:"8,keyasint,omitempty" json:"finish,omitempty"`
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

// Prefill says how much of a prompt has been read. The first, with Done zero, says that the runner
// has accepted the job.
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
	// The last attempt guessed DraftedTokens ahead, and AcceptedTokens of them were right.
	DraftedTokens  int `cbor:"11,keyasint,omitempty" json:"drafted_tokens,omitempty"`
	AcceptedTokens int `cbor:"12,keyasint,omitempty" json:"accepted_tokens,omitempty"`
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
