package app

import (
	"html"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// signInLasts allows for a browser that has yet to start.
const signInLasts = time.Minute

// A signInPage is a file that only its user can read, and that redirects to a URL with a key in it. The URL
// itself would be on the browser's command line, where other users can read it.
type signInPage struct {
	dir string

	mu     sync.Mutex
	expiry *time.Timer
}

func (p *signInPage) path() string { return filepath.Join(p.dir, "sign-in.html") }

func (p *signInPage) write(url string) (path string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.expiry != nil {
		p.expiry.Stop()
	}
	p.expiry = time.AfterFunc(signInLasts, p.remove)
	page := `<!doctype html><title>exo</title><meta http-equiv="refresh" content="0;url=` + html.EscapeString(url) + `">`
	p.remove() // An old file would keep its mode.
	return p.path(), os.WriteFile(p.path(), []byte(page), 0o600)
}

func (p *signInPage) remove() { _ = os.Remove(p.path()) } // There may be none.
