// Package anthropic speaks Anthropic's Messages API.
package anthropic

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
	api := api{r}
	return route.WithErrorWriter(writeError, []route.Route{
		{Method: http.MethodPost, Path: "/v1/messages", Serve: route.WithBody(api.create), Body: request{}, Streams: sse.ContentType, Summary: "Answer a conversation"},
		{Method: http.MethodPost, Path: "/v1/messages/count_tokens", Serve: route.JSONWithBody(api.count), Body: request{}, Summary: "Count a conversation's tokens"},
	})
}

func (api api) create(w http.ResponseWriter, r *http.Request, body request) error {
	if body.MaxTokens == nil {
		return jsonio.Invalid("max_tokens", "is required")
	}
	request, err := body.translate()
	if err != nil {
		return err
	}
	m := &message{request: request, omitThinking: body.Thinking.Display == "omitted", cacheOnly: *body.MaxTokens == 0}
	if body.Stream {
		m.Stream, request.Prompts[0].StreamCalls = sse.New(w), len(request.Prompts[0].Tools) > 0
		if err = api.relay.Stream(r.Context(), request, m); err != nil && m.Begun() {
			m.Event("error", errorBody(jsonio.AsProblem(err)))
			return nil
		}
	} else if err = api.relay.Run(r.Context(), request, m); err == nil {
		jsonio.Write(w, http.StatusOK, m.whole())
	}
	return err
}

func (api api) count(r *http.Request, body request) (any, error) {
	request, err := body.translate()
	if err != nil {
		return nil, err
	}
	tokens, err := api.relay.Count(r.Context(), request)
	return object{"input_tokens": tokens}, err
}

const threadNotFound = "thread_not_found"

var errorTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusInternalServerError:   "api_error",
	http.StatusServiceUnavailable:    "api_error",
	http.StatusGatewayTimeout:        "timeout_error",
}

func errorBody(p *jsonio.Problem) object {
	body := object{"type": cmp.Or(errorTypes[p.Status], "invalid_request_error"), "message": p.Message}
	switch p.Code {
	case jsonio.ContextExceeded:
		// Agents parse this message, and trim their history by the difference. A prompt that exactly fills
		// the context is reported as one token over.
		body["message"] = fmt.Sprintf("prompt is too long: %d tokens > %d maximum", p.Tokens, min(p.ContextLength, p.Tokens-1))
	case threadNotFound:
		body["details"] = object{"error_code": p.Code}
	}
	return object{"type": "error", "error": body}
}

func writeError(w http.ResponseWriter, err error) {
	p := jsonio.AsProblem(err)
	jsonio.Write(w, p.Status, errorBody(p))
}
