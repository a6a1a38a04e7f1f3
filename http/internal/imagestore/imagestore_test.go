package imagestore

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"exo/core/cluster"
	"exo/http/internal/route"
)

func (g *Store) status(url string) int {
	w := httptest.NewRecorder()
	route.Router(g.Routes(), func(*http.Request, cluster.Role) error { return nil }).ServeHTTP(w, httptest.NewRequest(http.MethodGet, url, nil))
	return w.Code
}

func TestImagesGoAfterAnHourOrWhenTheStoreIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, r, quarter := &Store{}, httptest.NewRequest(http.MethodPost, "/", nil), make([]byte, maxBytes/4)
		first, second := g.Add(r, "png", []byte("first")), g.Add(r, "png", []byte("second"))
		time.Sleep(lifetime - time.Second)
		late := g.Add(r, "png", []byte("late"))
		if g.status(first) != http.StatusOK {
			t.Error("an image went early")
		}
		time.Sleep(2 * time.Second)
		if g.status(second) != http.StatusNotFound || g.status(late) != http.StatusOK {
			t.Error("the images did not expire each in its turn")
		}
		for range 4 {
			g.Add(r, "png", quarter)
		}
		if g.status(late) != http.StatusNotFound || g.bytes != maxBytes {
			t.Errorf("%d bytes are kept", g.bytes)
		}
	})
}
