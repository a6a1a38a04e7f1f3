package relay

import (
	"context"
	"crypto/rand"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

// An Answer is all that one prompt has produced so far.
type Answer struct {
	Reasoning, Text strings.Builder
	Calls           []inference.ToolCall
	Echo, Logprobs  []inference.Logprob
	// Finish is nil until the answer is complete.
	Finish *inference.Finish
}

// Answers is a [Reply] with an answer for each prompt.
type Answers []Answer

// Take adds an output to its answer.
func (answers Answers) Take(index int, output *inference.Output) {
	a := &answers[index]
	a.Reasoning.WriteString(output.Reasoning)
	a.Text.WriteString(output.Text)
	a.Calls = append(a.Calls, output.Calls...)
	a.Echo = append(a.Echo, output.Echo...)
	a.Logprobs = append(a.Logprobs, output.Logprobs...)
	a.Finish = output.Finish
}

// EndsInCalls reports whether the model stopped to wait for tool results, given how many calls it made.
func EndsInCalls(finish *inference.Finish, calls int) bool {
	return calls > 0 && finish.Reason == inference.Stopped && finish.StopString == ""
}

// NewID returns a random id for a tool call. A call is delivered only once, so the id need not be stable
// across retries.
func NewID(prefix string) string { return prefix + rand.Text() }

// Logprobs returns the list that OpenAI and Ollama both use.
func Logprobs(tokens []inference.Logprob) []jsonio.Object {
	list := make([]jsonio.Object, len(tokens))
	for i, token := range tokens {
		top := make([]jsonio.Object, len(token.Top))
		for j, other := range token.Top {
			top[j] = logprob(other)
		}
		list[i] = logprob(token)
		list[i]["top_logprobs"] = top
	}
	return list
}

func logprob(token inference.Logprob) jsonio.Object {
	bytes := make([]int, len(token.Bytes)) // A []byte would be written as base64.
	for i, b := range token.Bytes {
		bytes[i] = int(b)
	}
	text, value := Printable(token)
	return jsonio.Object{"token": text, "logprob": value, "bytes": bytes}
}

// Printable returns a token and its logprob in a form that JSON can hold. As at OpenAI, -Inf becomes -9999.
func Printable(token inference.Logprob) (text string, logprob float64) {
	return strings.ToValidUTF8(string(token.Bytes), "\ufffd"), max(token.Logprob, -9999)
}

// Count returns the tokens that a request's one prompt would take.
func (r *Relay) Count(ctx context.Context, request Request) (int, error) {
	request.Prompts[0].Task = inference.Count
	answer, err := r.One(ctx, request)
	if err != nil {
		return 0, err
	}
	return answer.Finish.PromptTokens, nil
}

// One runs a request that has one prompt.
func (r *Relay) One(ctx context.Context, request Request) (*Answer, error) {
	answers := make(Answers, 1)
	err := r.Run(ctx, request, answers)
	return &answers[0], err
}
