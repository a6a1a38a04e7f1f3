package openai

import (
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
)

// WithErrors has another package's routes write their errors as OpenAI does.
func WithErrors(routes []route.Route) []route.Route { return route.WithErrorWriter(writeError, routes) }

// StreamError returns the event that ends a stream after an error.
func StreamError(err error) []byte {
	return jsonio.Marshal(object{"error": errorBody(jsonio.AsProblem(err))})
}
