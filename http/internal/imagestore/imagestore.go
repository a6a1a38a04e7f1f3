// Package imagestore keeps generated images for clients that asked for a URL. They stay in memory, since
// user content must never reach a disk.
package imagestore

import (
	"bytes"
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"time"

	"exo/http/internal/access"
	"exo/http/internal/jsonio"
	"exo/http/internal/route"
)

const (
	lifetime = time.Hour
	// Beyond either limit, the oldest images are evicted early.
	maxBytes  = 256 << 20
	maxImages = 1024
)

type image struct {
	id, owner, contentType string
	data                   []byte
	expires                time.Time
	expiry                 *time.Timer
}

// A Store is safe for concurrent use. Its zero value is ready.
type Store struct {
	mu     sync.Mutex
	images []*image // the oldest first
	bytes  int
}

// Add stores an image for a request's caller, and returns its URL.
func (g *Store) Add(r *http.Request, format string, data []byte) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	added := &image{id: rand.Text(), owner: access.CallerOf(r.Context()).ID, contentType: "image/" + format, data: data, expires: time.Now().Add(lifetime)}
	added.expiry = time.AfterFunc(lifetime, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.remove(added)
	})
	g.images, g.bytes = append(g.images, added), g.bytes+len(data)
	for g.bytes > maxBytes || len(g.images) > maxImages {
		g.remove(g.images[0])
	}
	return added.url(r)
}

func (g *Store) remove(old *image) {
	if i := slices.Index(g.images, old); i >= 0 {
		old.expiry.Stop()
		g.images, g.bytes = slices.Delete(g.images, i, i+1), g.bytes-len(old.data)
	}
}

// of returns the images that were made with a request's key.
func (g *Store) of(r *http.Request) []*image {
	g.mu.Lock()
	defer g.mu.Unlock()
	owner := access.CallerOf(r.Context()).ID
	return slices.DeleteFunc(slices.Clone(g.images), func(i *image) bool { return i.owner != owner })
}

func (i *image) url(r *http.Request) string {
	scheme := "http"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	return scheme + "://" + r.Host + "/v1/images/" + i.id
}

// Routes lists what the package serves.
func (g *Store) Routes() []route.Route {
	show := route.Route{Method: http.MethodGet, Path: "/images/:id", Serve: g.show, Streams: "image/*", Summary: "Fetch a stored image"}
	return append(route.AlsoUnder("/v1", []route.Route{show}),
		route.Route{Method: http.MethodGet, Path: "/images", Serve: route.JSON(g.list), Summary: "List the images that this node has stored"})
}

func (g *Store) list(r *http.Request) (any, error) {
	data := []jsonio.Object{}
	for _, i := range g.of(r) {
		data = append(data, jsonio.Object{
			"image_id": i.id, "url": i.url(r), "content_type": i.contentType, "expires_at": float64(i.expires.UnixMilli()) / 1000,
		})
	}
	return jsonio.Object{"data": data}, nil
}

func (g *Store) show(w http.ResponseWriter, r *http.Request) error {
	for _, i := range g.of(r) {
		if i.id == route.Param(r, "id") {
			w.Header().Set("Content-Type", i.contentType)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "private")
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(i.data))
			return nil
		}
	}
	return &jsonio.Problem{Status: http.StatusNotFound, Message: "there is no such image: it has expired, or another node or key made it"}
}
