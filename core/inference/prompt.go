// Package inference is a request and its output, in no API's dialect.
//
// These types cross the mesh under their CBOR numbers, and the pipe to a runner under their JSON names.
package inference

import "slices"

// A Prompt is what a client asks for. The core only hashes its messages, for routing.
type Prompt struct {
	Messages []ChatMessage `cbor:"1,keyasint" json:"messages,omitempty"`
	// MaxTokens of zero leaves the context as the only limit.
	MaxTokens int      `cbor:"2,keyasint,omitempty" json:"max_tokens,omitempty"`
	Stop      []string `cbor:"3,keyasint,omitempty" json:"stop,omitempty"`
	// ContextLimit bounds the prompt and the answer together, if it is below the instance's context and not zero.
	ContextLimit int `cbor:"100,keyasint,omitempty" json:"context_limit,omitempty"`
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
	// ThinkingBudget ends the reasoning after so many tokens. Zero is no limit.
	ThinkingBudget int `cbor:"11,keyasint,omitempty" json:"thinking_budget,omitempty"`

	Task Task `cbor:"12,keyasint,omitempty" json:"task,omitempty"`
	// Texts takes the place of Messages: one to Complete, or several to Embed. Tokens may stand for
	// the one to Complete.
	Texts  []string `cbor:"13,keyasint,omitempty" json:"texts,omitempty"`
	Tokens []int32  `cbor:"14,keyasint,omitempty" json:"tokens,omitempty"`
	// Truncate cuts a text to Embed down to the context. Otherwise a longer one is rejected.
	Truncate bool `cbor:"15,keyasint,omitempty" json:"truncate,omitempty"`

	Tools []Tool `cbor:"16,keyasint,omitempty" json:"tools,omitempty"`
	// Callable names the tools that may be called, if not all may.
	Callable []string `cbor:"17,keyasint,omitempty" json:"callable,omitempty"`
	ToolUse  ToolUse  `cbor:"18,keyasint,omitempty" json:"tool_use,omitempty"`
	// SingleCall ends the answer with its first call.
	SingleCall bool `cbor:"19,keyasint,omitempty" json:"single_call,omitempty"`
	// Schema is the text of a JSON Schema that the answer has to satisfy, unless it calls a tool.
	Schema string `cbor:"20,keyasint,omitempty" json:"schema,omitempty"`

	Adapter *Adapter `cbor:"128,keyasint,omitempty" json:"adapter,omitempty"`

	// Grammar takes the place of Schema.
	Grammar *Grammar `cbor:"120,keyasint,omitempty" json:"grammar,omitempty"`
	// StreamCalls lets a call come in pieces, as the model writes it.
	StreamCalls bool `cbor:"121,keyasint,omitempty" json:"stream_calls,omitempty"`

	// With Infill, the text to Complete is what stands before an editor's cursor.
	Infill *Infill `cbor:"122,keyasint,omitempty" json:"infill,omitempty"`
	// NoSpecialTokens leaves out what the tokenizer would put around a text.
	NoSpecialTokens bool `cbor:"123,keyasint,omitempty" json:"no_special_tokens,omitempty"`
	// Echo asks for the prompt's own tokens: the first output's Echo, or for Tokenize the Pieces.
	Echo bool `cbor:"124,keyasint,omitempty" json:"echo,omitempty"`

	// IgnoreEOS lets the answer go on after the model's end tokens. StopTokens end it all the same.
	IgnoreEOS  bool    `cbor:"125,keyasint,omitempty" json:"ignore_eos,omitempty"`
	StopTokens []int32 `cbor:"126,keyasint,omitempty" json:"stop_tokens,omitempty"`
	// No token or stop string ends the answer within its first MinTokens.
	MinTokens int `cbor:"127,keyasint,omitempty" json:"min_tokens,omitempty"`

	// Benchmark bans the end tokens, and leaves reasoning and calls in the text.
	Benchmark     bool `cbor:"21,keyasint,omitempty" json:"benchmark,omitempty"`
	NoPrefixCache bool `cbor:"22,keyasint,omitempty" json:"no_prefix_cache,omitempty"`
	// Trace asks what each rank spends its time on.
	Trace bool `cbor:"23,keyasint,omitempty" json:"trace,omitempty"`
	// CacheSalt keeps caches apart: prompts share a cached prefix only if they have the same salt.
	// The API sets it from the caller's key, and never from a request's body.
	CacheSalt string `cbor:"31,keyasint,omitempty" json:"cache_salt,omitempty"`
	// Caller and Group are opaque keys for fair scheduling: first between callers (an API key or a client's
	// address), and then between one caller's groups (one HTTP request each).
	Caller string `cbor:"32,keyasint,omitempty" json:"caller,omitempty"`
	Group  string `cbor:"33,keyasint,omitempty" json:"group,omitempty"`

	ImageRequest *ImageRequest `cbor:"26,keyasint,omitempty" json:"image_request,omitempty"`
	// Pooling is for the tasks Embed and Rerank, and Transcription for Transcribe.
	Pooling       *Pooling       `cbor:"90,keyasint,omitempty" json:"pooling,omitempty"`
	Transcription *Transcription `cbor:"91,keyasint,omitempty" json:"transcription,omitempty"`
	// KVTransfer is for the task PrefillOnly.
	KVTransfer *KVTransfer `cbor:"30,keyasint,omitempty" json:"kv_destination,omitempty"`
}

// A Task is what a runner is to do with a prompt.
type Task string

// The tasks. Those that generate nothing end with the reason Stopped, and no token.
const (
	Chat           Task = ""
	Complete       Task = "complete" // Continue a text as it is, with no template and no parsing.
	Embed          Task = "embed"
	Count          Task = "count"    // Only count a chat's PromptTokens, even beyond the context.
	Load           Task = "load"     // Only wait until the model is loaded.
	GenerateImages Task = "draw"     // Denoising steps are reported as Prefill progress.
	Tokenize       Task = "tokenize" // Of a text, or of a chat.
	Detokenize     Task = "detokenize"
	// PrefillOnly prefills all Tokens but the last, and sends their KV cache to another instance.
	PrefillOnly Task = "read_ahead"
	Rerank      Task = "rerank" // Score each of the Texts against a query.
	Transcribe  Task = "transcribe"
)

// A Tool is a function that the model may call.
type Tool struct {
	Name        string `cbor:"1,keyasint"           json:"name"`
	Description string `cbor:"2,keyasint,omitempty" json:"description,omitempty"`
	// Parameters is the text of a JSON Schema, with its keys in the client's order.
	Parameters string `cbor:"3,keyasint" json:"parameters"`
	// Strict enforces the schema even when the model chooses to call the tool by itself.
	Strict bool `cbor:"4,keyasint,omitempty" json:"strict,omitempty"`
}

// ToolUse says whether an answer calls a tool.
type ToolUse string

// The values of ToolUse.
const (
	MayCall     ToolUse = ""
	MustCall    ToolUse = "required"
	MustNotCall ToolUse = "none"
)

// A ToolCall is one call, or with [Prompt.StreamCalls] a piece of one. A runner leaves the ID to the
// request's owner.
type ToolCall struct {
	ID   string `cbor:"1,keyasint,omitempty" json:"id,omitempty"`
	Name string `cbor:"2,keyasint"           json:"name"`
	// Arguments is the text of a JSON object. In a conversation it is whatever the client sent.
	Arguments string `cbor:"3,keyasint" json:"arguments"`
	// Open says that [Output.More] will continue the arguments. If the model breaks the call off, or gets it
	// wrong, they never become JSON.
	Open bool `cbor:"4,keyasint,omitempty" json:"open,omitempty"`
}

// A ChatMessage is one turn of a conversation.
type ChatMessage struct {
	// Role is "system", "user", "assistant" or "tool".
	Role    string `cbor:"1,keyasint"           json:"role"`
	Content string `cbor:"2,keyasint"           json:"content"`
	Name    string `cbor:"3,keyasint,omitempty" json:"name,omitempty"`
	// Reasoning and Calls are an assistant's. CallID names the call that a tool's message answers.
	Reasoning string     `cbor:"4,keyasint,omitempty" json:"reasoning,omitempty"`
	Calls     []ToolCall `cbor:"5,keyasint,omitempty" json:"calls,omitempty"`
	CallID    string     `cbor:"6,keyasint,omitempty" json:"call_id,omitempty"`
	// Implied marks a system message that the API has made of some other field.
	Implied bool `cbor:"-" json:"-"`
	// Images are in order.
	Images []Image `cbor:"7,keyasint,omitempty" json:"images,omitempty"`
}

// An Image is a PNG, JPEG, WebP or GIF file, placed At a byte offset in its message's content.
type Image struct {
	At   int    `cbor:"1,keyasint,omitempty" json:"at"`
	Data []byte `cbor:"2,keyasint" json:"data"`
	// Source is the URL or base64 that the request had in Field, until the API has read it.
	Field  string `cbor:"-" json:"-"`
	Source string `cbor:"-" json:"-"`
	// Unreadable says why the API cannot read it, as when the attachment is no image at all.
	Unreadable string `cbor:"-" json:"-"`
}

// HasImages reports whether any message has one.
func (p Prompt) HasImages() bool {
	return slices.ContainsFunc(p.Messages, func(m ChatMessage) bool { return len(m.Images) > 0 })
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
	Bias              []Bias   `cbor:"9,keyasint,omitempty" json:"bias,omitempty"`
}

// A Bias is added to a token's logit.
type Bias struct {
	Token int32   `cbor:"1,keyasint" json:"token"`
	Bias  float64 `cbor:"2,keyasint" json:"bias"`
}
