// Package openai speaks OpenAI's Chat Completions.
package openai

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/julienschmidt/httprouter"

	"exo/core/input"
	"exo/core/wire"
	"exo/http/internal/jsonio"
)

// A Generator runs requests.
type Generator interface {
	Generate(context.Context, input.Generate) (outputs <-chan *wire.Output, why func() error)
}

// API serves the dialect's routes.
type API struct{ Node Generator }

// Complete serves POST /v1/chat/completions.
func (api API) Complete(w http.ResponseWriter, r *http.Request, _ httprouter.Params) {
	var request chatRequest
	if err := jsonio.Read(w, r, &request); err != nil {
		writeError(w, err)
		return
	}
	now := time.Now()
	prompt, err := request.prompt(now)
	if err != nil {
		writeError(w, err)
		return
	}

	// The server cancels this context when the client leaves or the handler returns.
	id := uuid.NewString()
	outputs, why := api.Node.Generate(r.Context(), input.Generate{Request: wire.RequestID(id), Model: wire.ModelID(request.Model), Prompt: prompt})
	answer := answer{
		head:     completion{ID: id, Created: now.Unix(), Model: request.Model},
		logprobs: request.Logprobs,
		outputs:  outputs,
		why:      why,
	}
	if request.Stream {
		answer.stream(w, request.StreamOptions.IncludeUsage)
	} else {
		answer.collect(w)
	}
}

// An answer is a request in flight.
type answer struct {
	head     completion
	logprobs bool
	outputs  <-chan *wire.Output
	why      func() error
}

// failure returns the error, if any, in what was received from outputs.
func (a answer) failure(output *wire.Output) error {
	switch {
	case output == nil:
		return a.why()
	case output.Finish == nil:
		return nil
	case output.Finish.Reason == wire.Rejected:
		field := output.Finish.Field
		return jsonio.Invalid(field, "%s", strings.TrimPrefix(output.Finish.Error, field+" "))
	case output.Finish.Reason == wire.Errored:
		return errors.New(output.Finish.Error)
	}
	return nil
}

func (a answer) collect(w http.ResponseWriter) {
	var text strings.Builder
	var tokens []wire.Logprob
	for {
		output := <-a.outputs
		if err := a.failure(output); err != nil {
			writeError(w, err)
			return
		}
		text.WriteString(output.Text)
		tokens = append(tokens, output.Logprobs...)
		if output.Finish != nil {
			reply := a.head
			reply.Object, reply.Usage = "chat.completion", usageOf(output.Finish)
			reply.Choices = []choice{{
				Message:      &message{Role: "assistant", Content: text.String()},
				Logprobs:     a.logprobsOf(tokens),
				FinishReason: &output.Finish.Reason,
			}}
			jsonio.Write(w, http.StatusOK, reply)
			return
		}
	}
}
