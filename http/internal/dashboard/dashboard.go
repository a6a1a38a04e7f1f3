// Package dashboard serves the web UI.
//
// The HTML shell and its assets need no key, and reveal nothing about the cluster. Scripts then fetch HTML
// fragments, which the templates here escape, and make changes through the public API. The routes under /ui
// are private to those scripts.
package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"exo/core/cluster"
	"exo/http/internal/access"
	"exo/http/internal/jsonio"
	"exo/http/internal/manage"
	"exo/http/internal/route"
)

// contentSecurityPolicy lets a page run only our own modules, and insert markup only through the Trusted
// Types policy in markup.js.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types exo"

//go:embed assets templates
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(helpers).ParseFS(files, "templates/*.html"))
})

// The system's MIME table may be missing.
var contentTypes = map[string]string{".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

// A Dashboard is safe for concurrent use.
type Dashboard struct {
	// ReadPDF returns the text of an attachment.
	ReadPDF func(context.Context, []byte) (string, error)

	cluster manage.API
	history *history
	ended   <-chan struct{}
	secret  []byte // signs the URLs of workers
}

// New returns a dashboard. If lifetime is not nil, it samples for its charts, and ends its streams when
// lifetime ends.
func New(lifetime context.Context, cluster manage.API) *Dashboard {
	d := &Dashboard{cluster: cluster, history: &history{}, secret: []byte(rand.Text())}
	if lifetime != nil {
		d.ended = lifetime.Done()
		go d.history.run(lifetime, cluster.Node.View)
	}
	return d
}

// Mount adds the dashboard to an API's routes. At the root, browsers get the dashboard and other clients
// the existing route.
func (d *Dashboard) Mount(routes []route.Route) []route.Route {
	for i, r := range routes {
		if r.Method == http.MethodGet && r.Path == "/" {
			routes[i].Serve = d.shellOr(r.Serve)
		}
	}
	return append(routes,
		route.Route{Method: http.MethodGet, Path: "/ui/assets/*name", Serve: asset, Open: true},
		route.Route{Method: http.MethodGet, Path: "/ui/live", Serve: d.live},
		route.Route{Method: http.MethodGet, Path: "/ui/failover", Serve: route.JSON(d.failover)},
		route.Route{Method: http.MethodGet, Path: workerPath, Serve: d.failoverWorker, Open: true},
		route.Route{Method: http.MethodGet, Path: "/ui/models", Serve: fragment("models", d.modelList)},
		route.Route{Method: http.MethodGet, Path: "/ui/hub", Serve: fragment("hub", d.hub)},
		route.Route{Method: http.MethodGet, Path: "/ui/picks", Serve: fragment("picks", d.picks)},
		route.Route{Method: http.MethodGet, Path: "/ui/launch", Serve: fragment("launch", d.launch)},
		route.Route{Method: http.MethodGet, Path: "/ui/integrations", Serve: fragment("integrations", d.integrations)},
		route.Route{Method: http.MethodPost, Path: "/ui/markdown", Serve: route.WithBody(renderMarkdown), Role: cluster.RoleUse},
		route.Route{Method: http.MethodPost, Path: "/ui/pdf", Serve: d.pdfText, Role: cluster.RoleUse},
		route.Route{Method: http.MethodGet, Path: "/ui/keys", Serve: fragment("keys", d.keys), Role: cluster.RoleManage},
		route.Route{Method: http.MethodGet, Path: "/ui/aliases", Serve: fragment("aliases", d.aliases), Role: cluster.RoleManage},
		route.Route{Method: http.MethodPost, Path: "/ui/qr", Serve: route.WithBody(qrCode)},
	)
}

type shellOptions struct {
	// Keyed says that this browser has to sign in.
	Keyed, Disaggregation bool
}

func (d *Dashboard) shellOr(probe route.Handler) route.Handler {
	shell := fragment("shell", func(r *http.Request) (shellOptions, error) {
		return shellOptions{Keyed: access.CallerOf(r.Context()).Role == "", Disaggregation: d.cluster.Disaggregation}, nil
	})
	return func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Add("Vary", "Accept")
		if strings.Contains(r.Header.Get("Accept"), "text/html") {
			return shell(w, r)
		}
		return probe(w, r)
	}
}

func fragment[T any](name string, gather func(*http.Request) (T, error)) route.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		data, err := gather(r)
		if err != nil {
			return err
		}
		markup, err := render(name, data)
		if err == nil {
			send(w, r, "text/html", []byte(markup))
		}
		return err
	}
}

func render(name string, data any) (string, error) {
	var markup strings.Builder
	err := templates().ExecuteTemplate(&markup, name, data)
	return markup.String(), err
}

func asset(w http.ResponseWriter, r *http.Request) error {
	name := route.Param(r, "name")
	content, err := fs.ReadFile(files, "assets"+name)
	if err != nil {
		return &jsonio.Problem{Status: http.StatusNotFound, Message: "the dashboard has no such file"}
	}
	w.Header().Set("ETag", fmt.Sprintf(`"%.8x"`, sha256.Sum256(content)))
	send(w, r, contentTypes[path.Ext(name)], content)
	return nil
}

func send(w http.ResponseWriter, r *http.Request, contentType string, content []byte) {
	header := w.Header()
	if contentType != png {
		contentType += "; charset=utf-8"
	}
	header.Set("Content-Type", contentType)
	header.Set("Content-Security-Policy", cmp.Or(header.Get("Content-Security-Policy"), contentSecurityPolicy))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	if header.Get("ETag") == "" {
		header.Set("Cache-Control", "no-store")
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}
