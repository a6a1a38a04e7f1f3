package ollama

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/google/uuid"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
)

// A shape formats a delta or a whole answer for /api/chat or /api/generate.
type shape func(reasoning, text string, calls []inference.ToolCall) object

// A reply is streamed if lines is set, and otherwise collected in whole.
type reply struct {
	lines
	model string
	shape shape
	whole relay.Answers

	began, accepted time.Time
}

func (api api) answer(w http.ResponseWriter, r *http.Request, body *answerRequest, request relay.Request, shape shape) error {
	a := &reply{model: request.Model, shape: shape, began: time.Now()}
	if request.Prompts[0].Task == inference.Load {
		reason, err := api.loadOrUnload(r.Context(), request)
		if err == nil {
			line := a.line("", "", nil, nil)
			line["done"], line["done_reason"] = true, reason
			jsonio.Write(w, http.StatusOK, line)
		}
		return err
	}
	if *cmp.Or(body.Stream, new(true)) {
		a.lines = newLines(w)
		return a.end(api.relay.Stream(r.Context(), request, a))
	}
	a.whole = make(relay.Answers, 1)
	if err := api.relay.Run(r.Context(), request, a); err != nil {
		return err
	}
	all := &a.whole[0]
	jsonio.Write(w, http.StatusOK, a.last(a.line(all.Reasoning.String(), all.Text.String(), all.Calls, all.Logprobs), all.Finish))
	return nil
}

// loadOrUnload handles a request with no prompt, and returns "load" or "unload".
func (api api) loadOrUnload(ctx context.Context, request relay.Request) (string, error) {
	if request.KeepAlive == nil || *request.KeepAlive != 0 {
		return "load", api.relay.Run(ctx, request, make(relay.Answers, 1))
	}
	card, err := api.card(request.Model)
	if err == nil {
		_, err = api.relay.Node.Submit(ctx, cluster.Command{ID: cluster.CommandID(uuid.NewString()), Unload: card.Model})
	}
	return "unload", err
}

func (a *reply) Take(index int, output *inference.Output) {
	if a.accepted.IsZero() {
		a.accepted = time.Now()
	}
	if a.whole != nil {
		a.whole.Take(index, output)
		return
	}
	if output.Reasoning != "" || output.Text != "" || len(output.Calls) > 0 || len(output.Logprobs) > 0 {
		a.send(a.line(output.Reasoning, output.Text, output.Calls, output.Logprobs))
	}
	if output.Finish != nil {
		a.send(a.last(a.line("", "", nil, nil), output.Finish))
	}
}

// KeepAlive sends an empty delta, since clients parse every line as JSON.
func (a *reply) KeepAlive() { a.send(a.line("", "", nil, nil)) }

func (a *reply) line(reasoning, text string, calls []inference.ToolCall, logprobs []inference.Logprob) object {
	line := a.shape(reasoning, text, calls)
	line["model"], line["created_at"], line["done"] = a.model, time.Now().UTC(), false
	if len(logprobs) > 0 {
		line["logprobs"] = relay.Logprobs(logprobs)
	}
	return line
}

// last adds the counts and durations from which clients compute speeds.
func (a *reply) last(line object, f *inference.Finish) object {
	line["done"], line["done_reason"] = true, f.Reason
	line["total_duration"], line["load_duration"] = time.Since(a.began), a.accepted.Sub(a.began)
	line["prompt_eval_count"], line["prompt_eval_duration"] = f.PromptTokens, timeFor(f.PromptTokens-f.CachedTokens, f.PromptRate)
	line["eval_count"], line["eval_duration"] = f.CompletionTokens, timeFor(f.CompletionTokens, f.GenerationRate)
	return line
}

func timeFor(tokens int, perSecond float64) time.Duration {
	if perSecond <= 0 {
		return 0
	}
	return time.Duration(float64(tokens) / perSecond * float64(time.Second))
}
