package relay

import (
	"cmp"
	"math"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

// These keep jobs small. A job's texts and its vectors each travel as one message, which delays other
// callers' messages.
const (
	textsPerJob = 64
	bytesPerJob = 64 << 10
)

// Truncation is vLLM's options for a text beyond the context.
type Truncation struct {
	// Tokens is the length to cut to, or -1 for the context.
	Tokens *int   `json:"truncate_prompt_tokens"`
	Side   string `json:"truncation_side"`
}

// Apply has a prompt truncate, if the options say so.
func (t Truncation) Apply(prompt *inference.Prompt) error {
	prompt.Pooling.KeepEnd = t.Side == "left"
	if t.Tokens != nil {
		if *t.Tokens != -1 && *t.Tokens < 1 {
			return jsonio.Invalid("truncate_prompt_tokens", "must be positive, or -1 for the model's context, not %d", *t.Tokens)
		}
		prompt.Truncate, prompt.Pooling.MaxTokens = true, min(max(*t.Tokens, 0), math.MaxInt32)
	}
	return jsonio.OneOf("truncation_side", cmp.Or(t.Side, "right"), "left", "right")
}

// SplitTexts divides a prompt's texts among jobs. A text longer than bytesPerJob gets a job of its own.
func SplitTexts(whole inference.Prompt) (jobs []inference.Prompt) {
	for first := 0; first < len(whole.Texts); {
		texts := whole.Texts[first:]
		count, bytes := 1, len(texts[0])
		for ; count < min(len(texts), textsPerJob) && bytes+len(texts[count]) <= bytesPerJob; count++ {
			bytes += len(texts[count])
		}
		job, pooling := whole, *cmp.Or(whole.Pooling, &inference.Pooling{})
		job.Texts, job.Pooling, pooling.First = texts[:count], &pooling, first
		jobs, first = append(jobs, job), first+count
	}
	return jobs
}

// WithRemedy adds a dialect's advice to the error for a text beyond the context.
func WithRemedy(err error, remedy string) error {
	if err == nil {
		return nil
	}
	problem := *jsonio.AsProblem(err)
	if problem.Code != jsonio.ContextExceeded {
		return err
	}
	problem.Message += "; " + remedy
	return &problem
}
