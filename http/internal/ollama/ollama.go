// Package ollama speaks Ollama's API, at the root and under /ollama.
package ollama

import (
	"context"
	"fmt"
	"net/http"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/push"
	"exo/http/internal/relay"
	"exo/http/internal/route"
)

const (
	ndjson = "application/x-ndjson"
	// version is higher than any that a client requires for a feature.
	version = "1.0.0"
)

type object = jsonio.Object

// A PullFunc downloads a model, and reports its progress.
type PullFunc = func(context.Context, cluster.ModelID, func(cluster.Download)) error

type api struct {
	relay       *relay.Relay
	download    PullFunc
	nodeCommand NodeCommandFunc
}

// Routes lists what the package serves.
func Routes(r *relay.Relay, pull PullFunc, nodeCommand NodeCommandFunc) []route.Route {
	api := api{r, pull, nodeCommand}
	const get, head, post = http.MethodGet, http.MethodHead, http.MethodPost
	chat := route.Route{Method: post, Path: "/api/chat", Serve: route.WithBody(api.chat), Body: chatRequest{}, Streams: ndjson, Summary: "Answer a chat"}
	tags := route.Route{Method: get, Path: "/api/tags", Serve: route.JSON(api.tags), Summary: "List the models on disk"}
	routes := route.AlsoUnder("/ollama", []route.Route{
		chat, tags,
		{Method: head, Path: "/api/tags", Serve: route.JSON(api.tags), Summary: "Answer a probe"},
		{Method: post, Path: "/api/generate", Serve: route.WithBody(api.generate), Body: generateRequest{}, Streams: ndjson, Summary: "Answer a prompt"},
		{Method: post, Path: "/api/embed", Serve: route.WithBody(api.embed), Body: embedRequest{}, Summary: "Turn texts into vectors"},
		{Method: post, Path: "/api/embeddings", Serve: route.JSONWithBody(api.embedOne), Body: embedOneRequest{}, Summary: "Turn one text into a vector"},
		{Method: post, Path: "/api/show", Serve: route.JSONWithBody(api.show), Body: nameRequest{}, Summary: "Describe a model"},
		{Method: post, Path: "/api/pull", Serve: route.WithBody(api.pull), Body: pullRequest{}, Streams: ndjson, Role: cluster.RoleManage, Summary: "Download a model"},
		{Method: post, Path: "/api/create", Serve: route.WithBody(api.create), Body: createRequest{}, Streams: ndjson, Role: cluster.RoleManage, Summary: "Make an alias with defaults"},
		{Method: post, Path: "/api/copy", Serve: route.WithBody(api.copy), Body: copyRequest{}, Role: cluster.RoleManage, Summary: "Make an alias"},
		{Method: http.MethodDelete, Path: "/api/delete", Serve: route.WithBody(api.remove), Body: nameRequest{}, Role: cluster.RoleManage, Summary: "Remove an alias, or a model's files"},
		{Method: get, Path: "/api/ps", Serve: route.JSON(api.ps), Summary: "List the models in memory"},
		{Method: get, Path: "/api/version", Serve: route.JSON(showVersion), Summary: "Give the version of Ollama's API"},
		{Method: head, Path: "/api/version", Serve: route.JSON(showVersion), Summary: "Answer a probe"},
		{Method: get, Path: "/", Serve: greet, Streams: "text/plain", Open: true, Summary: "Answer a probe"},
		{Method: head, Path: "/", Serve: greet, Streams: "text/plain", Open: true, Summary: "Answer a probe"},
	})
	// Some clients add these paths to a base URL that ends in /api already.
	for _, base := range []string{"/ollama/api/api", "/ollama/api/v1"} {
		chat.Path, tags.Path = base+"/chat", base+"/tags"
		routes = append(routes, chat, tags)
	}
	return route.WithErrorWriter(writeError, routes)
}

func showVersion(*http.Request) (any, error) { return object{"version": version}, nil }

// greet sends the text that some clients check to recognize an Ollama server.
func greet(w http.ResponseWriter, _ *http.Request) error {
	fmt.Fprint(w, "Ollama is running")
	return nil
}

func writeError(w http.ResponseWriter, err error) {
	jsonio.Write(w, jsonio.AsProblem(err).Status, errorBody(err))
}

func errorBody(err error) object {
	p := jsonio.AsProblem(err)
	if p.Code == jsonio.ContextExceeded { // Clients match this text.
		return object{"error": "the input length exceeds the context length; " + p.Message}
	}
	return object{"error": p.Message}
}

// lines is a stream of JSON objects.
type lines struct{ *push.Writer }

func newLines(w http.ResponseWriter) lines { return lines{push.New(w, ndjson)} }

func (l lines) send(line object) { l.Printf("%s\n", jsonio.Marshal(line)) }

// end sends an error in the stream if that has begun, and otherwise returns it.
func (l lines) end(err error) error {
	if err != nil && l.Begun() {
		l.send(errorBody(err))
		return nil
	}
	return err
}
