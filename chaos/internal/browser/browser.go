// Package browser drives headless Chromium as a person would: by mouse and keyboard, on what is visible.
package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"exo/chaos/internal/rig"
)

// patience is far beyond what a busy machine needs, so only a hang meets it.
const patience = 3 * time.Minute

// A Page is the one tab of a browser with an empty profile. Any warning or error in its console
// fails the test.
type Page struct {
	t         rig.T
	ctx       context.Context
	downloads string

	mu         sync.Mutex
	complaints []string
}

// Open starts EXO_CHROMIUM, or else the Chromium or Chrome that it finds, and loads a page.
func Open(t rig.T, url string, more ...chromedp.ExecAllocatorOption) *Page {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(patience), chromedp.Flag("disable-component-update", true),
		// Nothing but loopback can be reached, whatever the browser or the page tries.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	options = append(options, more...)
	if path := os.Getenv("EXO_CHROMIUM"); path != "" {
		options = append(options, chromedp.ExecPath(path))
	}
	p := &Page{t: t, downloads: t.TempDir()}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	p.ctx, _ = chromedp.NewContext(allocator)
	t.Cleanup(func() {
		complaints := p.Complaints()
		_ = chromedp.Cancel(p.ctx)
		stop()
		if len(complaints) > 0 {
			t.Fatalf("the console has %q", complaints)
		}
	})
	messages := chromedp.Console(p.ctx)
	go func() {
		for message, err := range messages {
			if p.mu.Lock(); err == nil && message.Type != "debug" {
				p.complaints = append(p.complaints, message.String())
			}
			p.mu.Unlock()
		}
	}()
	p.do(chromedp.Navigate(url))
	_, err := chromedp.CallBrowser(p.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: p.downloads})
	rig.Check(t, err)
	return p
}

// Microphone gives a browser one that plays a WAV file, and that pages may use without asking.
func Microphone(file string) []chromedp.ExecAllocatorOption {
	return []chromedp.ExecAllocatorOption{
		chromedp.Flag("use-fake-device-for-media-stream", true), chromedp.Flag("use-fake-ui-for-media-stream", true),
		chromedp.Flag("use-file-for-fake-audio-capture", file),
	}
}

// Complaints returns the console's warnings and errors so far, which then no longer fail the test.
func (p *Page) Complaints() (taken []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken, p.complaints = p.complaints, nil
	return taken
}

func (p *Page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	rig.Check(p.t, chromedp.Do(ctx, steps...))
}

// Eval returns the value of an expression, once it is neither null nor undefined. A page that is
// being replaced has no values.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	var failure error
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		value, err := chromedp.Run(ctx, chromedp.Evaluate[[]T]("[("+expression+") ?? []].flat()"))
		if err == nil && len(value) > 0 {
			return value[0]
		}
		failure = cmp.Or(failure, err)
	}
	text, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.body.innerText"))
	p.t.Fatalf("waited %v for %s (%v). The page says:\n%s", patience, expression, failure, text)
	panic("unreachable")
}

// last finds the last visible element of a selector whose text matches a regular expression.
func last(selector, pattern string) string {
	arguments, _ := json.Marshal([]string{selector, pattern})
	return fmt.Sprintf(`(([selector, pattern]) => [...document.querySelectorAll(selector)].findLast(
		(e) => e.checkVisibility() && new RegExp(pattern, "s").test(e.textContent)))(%s)`, arguments)
}

// See waits for an element whose text matches a pattern, and returns the text.
func (p *Page) See(selector, pattern string) string {
	p.t.Helper()
	return Eval[string](p, last(selector, pattern)+"?.textContent.trim()")
}

// Miss waits until there is no such element.
func (p *Page) Miss(selector string) {
	p.t.Helper()
	Eval[bool](p, "!"+last(selector, "")+" || null")
}

// Click waits until an element stays where the mouse can reach it, and clicks there.
func (p *Page) Click(selector, pattern string) {
	p.t.Helper()
	at := p.reach(selector, pattern)
	p.do(chromedp.MouseClickXY(at.X, at.Y))
}

// DoubleClick clicks twice at one place, and lets the page react in between until a condition holds.
func (p *Page) DoubleClick(selector, pattern string, between func()) {
	p.t.Helper()
	at := p.reach(selector, pattern)
	p.do(chromedp.MouseClickXY(at.X, at.Y))
	between()
	p.do(chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(2)))
}

type point struct{ X, Y float64 }

func (p *Page) reach(selector, pattern string) point {
	p.t.Helper()
	locate := `((e) => {
		e?.scrollIntoView({block: "nearest"});
		const box = e?.getClientRects()[0], X = box?.x + box?.width / 2, Y = box?.y + box?.height / 2;
		return box && e.contains(document.elementFromPoint(X, Y)) ? {X, Y} : null;
	})(` + last(selector, pattern) + ")"
	at := Eval[point](p, locate)
	for before := (point{}); at != before; before, at = at, Eval[point](p, locate) {
		time.Sleep(100 * time.Millisecond)
	}
	return at
}

// Choose picks the option of a select whose text matches a pattern. A headless browser has no drop-down list.
func (p *Page) Choose(selector, pattern string) {
	p.t.Helper()
	quoted, _ := json.Marshal(pattern)
	Eval[bool](p, fmt.Sprintf(`((select) => {
		const option = [...select?.options ?? []].find(({text}) => new RegExp(%s).test(text));
		if (!option) return null;
		select.focus();
		option.selected = true;
		return ["input", "change"].every((type) => select.dispatchEvent(new Event(type, {bubbles: true})));
	})(%s)`, quoted, last(selector, "")))
}

// Await waits until an expression is true.
func (p *Page) Await(condition string) { p.t.Helper(); Eval[bool](p, "!!("+condition+") || null") }

// Type replaces a field's text. A carriage return is the Enter key.
func (p *Page) Type(selector, text string) {
	p.t.Helper()
	p.Click(selector, "")
	Eval[bool](p, "(document.activeElement.select(), true)")
	p.Press(text)
}

// Press sends keys to whatever has the focus.
func (p *Page) Press(keys string) { p.t.Helper(); p.do(chromedp.KeyEvent(keys)) }

// Upload gives a file input a file.
func (p *Page) Upload(selector, path string) {
	p.t.Helper()
	path, err := filepath.Abs(path)
	rig.Check(p.t, err)
	p.do(chromedp.SetUploadFiles(chromedp.CSS(selector), []string{path}))
}

// Downloaded waits for a file that the page has saved.
func (p *Page) Downloaded(name string) []byte {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		content, err := os.ReadFile(filepath.Join(p.downloads, name))
		if len(content) > 0 || time.Now().After(deadline) {
			rig.Check(p.t, err)
			return content
		}
	}
}

// Tab opens a page in another tab of the same browser. Its console is not watched.
func (p *Page) Tab(url string) *Page {
	p.t.Helper()
	ctx, _ := chromedp.NewContext(p.ctx)
	tab := &Page{t: p.t, ctx: ctx}
	rig.Check(p.t, chromedp.Do(ctx, chromedp.Navigate(url))) // The tab lives as long as its first call's context.
	return tab
}

// Reload loads the page again.
func (p *Page) Reload() { p.t.Helper(); p.do(chromedp.Reload()) }

// Leave goes to an empty page, and forgets the console's warnings and errors.
func (p *Page) Leave() {
	p.t.Helper()
	p.do(chromedp.Navigate("about:blank"))
	p.Complaints()
}

// Resize gives the page a window of so many pixels.
func (p *Page) Resize(width, height int64) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(width, height))
}
