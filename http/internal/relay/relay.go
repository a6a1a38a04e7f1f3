// Package relay runs a client's request on the node and hands the output to the client's dialect.
package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
	"exo/http/internal/access"
	"exo/http/internal/imageinput"
	"exo/http/internal/jsonio"
	"exo/http/internal/requestlog"
)

// maxParallel bounds how many of one request's prompts run at once, so that it cannot starve other clients.
const maxParallel = 8

// Node is all that the API needs of a node. An error that is a [*cluster.StatusError] is passed on to the
// client with its reason.
type Node interface {
	// Submit returns once the cluster has stored or refused the command.
	Submit(context.Context, cluster.Command) (cluster.Answer, error)
	// Ask runs a membership or API key operation.
	Ask(context.Context, input.AccessOp) (cluster.Answer, error)
	// Generate runs a request until it or the context ends. If outputs closes without a Finish, why returns
	// the reason.
	Generate(context.Context, input.Generate) (outputs <-chan *inference.Output, why func() error)
	StoreResponse(id cluster.ResponseID, record []byte)
	// ReadResponse passes on a stored response's log until a part is Done, or the context ends.
	ReadResponse(context.Context, cluster.ResponseID, input.ResponseAction) <-chan effect.ResponseRead
	// Query returns the result of one node, or of all if that is empty.
	Query(context.Context, cluster.NodeID, cluster.Query) ([]cluster.QueryResult, error)
	View() core.View
}

// A Relay is shared by all dialects.
type Relay struct {
	Node        Node
	Catalog     cluster.Catalog
	Images      imageinput.Fetcher
	RecordUsage UsageFunc
	// running maps the id of each request in flight to its [activeRequest].
	running sync.Map
}

// A Request is one or more prompts for one model.
type Request struct {
	ID      string
	Model   string
	Prompts []inference.Prompt
	// ChoicesEach is how many prompts in a row differ only in their seeds.
	ChoicesEach int
	KeepAlive   *time.Duration
	// Fields maps the field names in a runner's rejections to the dialect's names.
	Fields map[string]string

	background *input.Background
}

// NewRequest gives a request its id.
func NewRequest(model string, prompts ...inference.Prompt) Request {
	return Request{ID: uuid.NewString(), Model: model, Prompts: prompts}
}

// A Reply receives a request's outputs, each with the index of its prompt. Errors are not passed to it.
type Reply interface {
	Take(index int, output *inference.Output)
}

// A Stream is a reply that is sent as it grows.
//
// Nothing is sent before the first output or keep-alive. A runner accepts or rejects a job at once, so an
// error arrives inside a 200 only if the request had to wait.
type Stream interface {
	Reply
	KeepAlive()
	KeepAliveIn() time.Duration
	Err() error
}

// A result is an output, or the error that came in its place.
type result struct {
	index  int
	output *inference.Output
	err    error
}

// Run returns when every prompt has finished, or with the first error, which cancels the others.
func (r *Relay) Run(ctx context.Context, request Request, reply Reply) error {
	return r.run(ctx, request, reply, nil)
}

// Stream is like Run, but sends keep-alives, and stops if a write fails.
func (r *Relay) Stream(ctx context.Context, request Request, stream Stream) error {
	return r.run(ctx, request, stream, stream)
}

func (r *Relay) run(ctx context.Context, request Request, reply Reply, stream Stream) error {
	a, err := r.accept(ctx, request)
	if err == nil {
		defer a.release()
		err = r.pump(ctx, a, reply, stream)
	}
	// The outcome is logged separately, since a stream can fail after its 200.
	requestlog.Add(ctx, slog.String("outcome", outcome(err)))
	return err
}

// An accepted request is ready to run, and counts against its key's limit until it is released.
type accepted struct {
	Request
	model   cluster.ModelID
	names   Names
	meter   meter
	release func()
}

func (r *Relay) accept(ctx context.Context, request Request) (*accepted, error) {
	view := r.Node.View()
	names := NamesIn(view, r.Catalog)
	model, err := names.Resolve(request.Model)
	if err != nil {
		return nil, err
	}
	model, adapter, err := view.Adapted(r.Catalog, model)
	if err != nil {
		return nil, err
	}
	requestlog.Add(ctx, slog.String("task", request.ID), slog.String("model", fmt.Sprintf("%.200s", model)))
	caller := access.CallerOf(ctx)
	release, err := r.admit(ctx, caller)
	if err != nil {
		return nil, err
	}
	meter := r.meter(caller, len(request.Prompts))
	if err := r.readImages(ctx, request.Prompts); err != nil {
		release()
		return nil, err
	}
	names.ApplyDefaults(request.Model, model, request.Prompts)
	for i := range request.Prompts {
		prompt := &request.Prompts[i]
		prompt.CacheSalt, prompt.Caller, prompt.Group = caller.ID, caller.FairShareID(), request.ID
		if adapter != nil {
			prompt.Adapter = adapter.AsAdapter()
		}
	}
	return &accepted{request, model, names, meter, release}, nil
}

func (r *Relay) pump(ctx context.Context, request *accepted, reply Reply, stream Stream) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r.running.Store(request.ID, activeRequest{access.CallerOf(ctx).ID, cancel})
	defer r.running.Delete(request.ID)

	results, started := make(chan result), 0
	// Vectors leave in order, so those behind a job that stalls would pile up.
	done, oldest, ahead := make([]bool, len(request.Prompts)+1), 0, len(request.Prompts)
	if slices.ContainsFunc(request.Prompts, func(p inference.Prompt) bool { return p.Task == inference.Embed }) {
		ahead = 2 * maxParallel
	}
	keepAlive := time.NewTimer(time.Hour)
	defer keepAlive.Stop()
	for finished := 0; finished < len(request.Prompts); {
		for ; started < min(finished+maxParallel, oldest+ahead, len(request.Prompts)); started++ {
			r.start(ctx, request, started, results)
		}
		if stream == nil {
			keepAlive.Stop()
		} else {
			keepAlive.Reset(stream.KeepAliveIn())
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-keepAlive.C:
			stream.KeepAlive()
		case p := <-results:
			if err := request.failure(p); err != nil {
				return err
			}
			request.meter.take(p.index, p.output)
			reply.Take(p.index, p.output)
			if p.output.Finish != nil {
				finished, done[p.index] = finished+1, true
				oldest += slices.Index(done[oldest:], false)
			}
		}
		if stream != nil && stream.Err() != nil {
			return stream.Err()
		}
	}
	return nil
}

// outcome names how a request ended, without the error's text, which may quote the prompt.
func outcome(err error) string {
	switch {
	case err == nil:
		return "answered"
	case jsonio.AsProblem(err).Status == jsonio.StatusCancelled:
		return "cancelled"
	case jsonio.AsProblem(err).Status < http.StatusInternalServerError:
		return "rejected"
	}
	return "failed"
}

func (r *Relay) start(ctx context.Context, request *accepted, index int, results chan<- result) {
	id := request.ID
	if index > 0 {
		id = fmt.Sprintf("%s.%d", id, index)
	}
	var promptID string
	if request.ChoicesEach > 1 {
		promptID = fmt.Sprintf("%s.%d", request.ID, index/request.ChoicesEach)
	}
	outputs, why := r.Node.Generate(ctx, input.Generate{
		Request: inference.RequestID(id), Model: request.model, Prompt: request.Prompts[index], PromptID: promptID,
		KeepAlive: request.KeepAlive, Background: request.background,
	})
	go func() {
		for ended := false; !ended; {
			p := result{index: index, output: <-outputs}
			if p.output == nil {
				p.err = why()
			}
			if ctx.Err() != nil {
				return // run reports the context's cause, which is more specific.
			}
			ended = p.output == nil || p.output.Finish != nil
			select {
			case results <- p:
			case <-ctx.Done():
				return
			}
		}
	}()
}

func (a *accepted) failure(p result) error {
	switch {
	case p.output != nil:
		return Failure(p.output, a.Fields)
	case jsonio.AsProblem(p.err).Status == http.StatusNotFound:
		return a.names.NotFound(a.Model)
	}
	return p.err
}

// Failure returns the error that an output stands for, if any. Fields are as in a [Request].
func Failure(output *inference.Output, fields map[string]string) error {
	switch finish := output.Finish; {
	case slices.ContainsFunc(output.Calls, func(call inference.ToolCall) bool { return !call.Open && !json.Valid([]byte(call.Arguments)) }):
		return errors.New("the runner made a call whose arguments are not JSON")
	case finish == nil:
	case finish.Reason == inference.Rejected:
		return rejection(finish, fields)
	case finish.Overloaded:
		return &cluster.StatusError{Code: cluster.Busy, Reason: finish.Error}
	case finish.Reason == inference.Errored:
		return errors.New(finish.Error)
	}
	return nil
}

func rejection(finish *inference.Finish, names map[string]string) error {
	problem := jsonio.Invalid(cmp.Or(names[finish.Field], finish.Field), "%s", strings.TrimPrefix(finish.Error, finish.Field+" "))
	if finish.TooLong {
		problem.Code, problem.Tokens, problem.ContextLength = jsonio.ContextExceeded, finish.PromptTokens, finish.ContextLength
	}
	return problem
}
