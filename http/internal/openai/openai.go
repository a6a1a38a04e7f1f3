// Package openai speaks OpenAI's Chat Completions, Responses, Completions, Embeddings and Images, and the
// routes that vLLM and llama.cpp have beside them.
package openai

import (
	"cmp"
	"fmt"
	"net/http"

	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
	"exo/http/internal/route"
	"exo/http/internal/sse"
)

type object = jsonio.Object

type api struct{ relay *relay.Relay }

// Routes lists what the package serves.
func Routes(r *relay.Relay) []route.Route {
	api := api{relay: r}
	const post, events = http.MethodPost, sse.ContentType
	routes := []route.Route{
		{Method: post, Path: "/v1/chat/completions", Serve: route.WithBody(api.chat), Body: chatRequest{}, Streams: events, Summary: "Answer a chat"},
		{Method: post, Path: "/v1/completions", Serve: route.WithBody(api.complete), Body: textRequest{}, Streams: events, Summary: "Continue a text"},
		{Method: post, Path: "/v1/embeddings", Serve: route.WithBody(api.embed), Body: embeddingRequest{}, Summary: "Turn texts into vectors"},
		{Method: post, Path: "/v1/responses", Serve: route.WithBody(api.respond), Body: responseRequest{}, Streams: events, Summary: "Make a response"},
		{Method: post, Path: "/v1/responses/input_tokens", Serve: route.JSONWithBody(api.countInput), Body: responseRequest{}, Summary: "Count the tokens of a response's input"},
		{Method: http.MethodGet, Path: "/v1/responses/:id", Serve: api.getResponse, Query: []string{"stream", "starting_after"}, Streams: events, Summary: "Show a stored response, or resume its stream"},
		{Method: http.MethodGet, Path: "/v1/responses/:id/input_items", Serve: route.JSON(api.listInput), Query: []string{"after", "limit", "order"}, Summary: "List a stored response's input"},
		{Method: post, Path: "/v1/responses/:id/cancel", Serve: route.JSON(api.cancelResponse), Summary: "Cancel a background response"},
		{Method: http.MethodDelete, Path: "/v1/responses/:id", Serve: route.JSON(api.deleteResponse), Summary: "Forget a stored response"},
	}
	routes = append(route.AlsoUnder("/ollama", routes), route.Route{
		Method: post, Path: "/bench/chat/completions", Serve: route.WithBody(api.bench), Body: benchRequest{}, Streams: events,
		Summary: "Generate exactly max_tokens, and report the speed",
	})
	routes = append(routes, []route.Route{
		{Method: post, Path: "/infill", Serve: route.WithBody(api.infill), Body: infillRequest{}, Streams: events, Summary: "Fill in the middle, as llama.cpp does"},
		{Method: post, Path: "/tokenize", Serve: route.JSONWithBody(api.tokenize), Body: tokenizeRequest{}, Summary: "Turn a text or a chat into token ids"},
		{Method: post, Path: "/detokenize", Serve: route.JSONWithBody(api.detokenize), Body: detokenizeRequest{}, Summary: "Turn token ids into text"},
	}...)
	return route.WithErrorWriter(writeError, append(routes, imageRoutes(r)...))
}

func errorBody(p *jsonio.Problem) object {
	kind, code, message := "invalid_request_error", p.Code, p.Message
	switch {
	case p.Code == jsonio.ContextExceeded: // Agents match this text, and then trim their history.
		message = fmt.Sprintf("This model's maximum context length is %d tokens. However, you requested %d tokens (%s).", p.ContextLength, p.Tokens, message)
	case p.Status == http.StatusUnauthorized:
		code = cmp.Or(code, "invalid_api_key")
	case p.Status == http.StatusTooManyRequests:
		kind, code = "rate_limit_error", "rate_limit_exceeded"
	case p.Status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return object{"message": message, "type": kind, "param": jsonio.OrNull(p.Field), "code": jsonio.OrNull(code)}
}

func writeError(w http.ResponseWriter, err error) {
	p := jsonio.AsProblem(err)
	jsonio.Write(w, p.Status, object{"error": errorBody(p)})
}
