// Package route holds the one list of routes, from which both the router and the API's description
// are made.
package route

import (
	"net/http"
	"strings"

	"github.com/julienschmidt/httprouter"

	"exo/http/internal/jsonio"
)

// A Route is one method on one path.
type Route struct {
	Method string
	// Path is as httprouter takes it.
	Path    string
	Handle  httprouter.Handle
	Summary string
	// Body is a value of the type that the request's body is read into, if it has one.
	Body any
	// Query names the parameters in the URL.
	Query []string
	// Streams is the content type of the replies that are not one JSON value, if there are any.
	Streams string
	// Open routes need no API key.
	Open bool
	// Refuse writes an error in the route's dialect. If it is nil, the error has exo's own shape.
	Refuse func(http.ResponseWriter, error)
}

// Router serves the routes. A literal path wins over one with a parameter, as /instance/previews
// does over /instance/:id. One httprouter cannot hold both.
func Router(routes []Route) http.Handler {
	literal, variable := httprouter.New(), httprouter.New()
	for _, r := range routes {
		if strings.ContainsAny(r.Path, ":*") {
			variable.Handle(r.Method, r.Path, r.Handle)
		} else {
			literal.Handle(r.Method, r.Path, r.Handle)
		}
	}
	literal.NotFound, literal.MethodNotAllowed = variable, detail(http.StatusMethodNotAllowed)
	variable.NotFound, variable.MethodNotAllowed = detail(http.StatusNotFound), detail(http.StatusMethodNotAllowed)
	return literal
}

func detail(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		jsonio.Write(w, status, jsonio.Object{"detail": http.StatusText(status)})
	}
}
