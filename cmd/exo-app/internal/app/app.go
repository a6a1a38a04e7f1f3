// Package app watches the local node, and does what the menu asks for.
package app

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"exo/cmd/exo-app/internal/menu"
	"exo/cmd/internal/client"
	"exo/cmd/internal/local"
	"exo/cmd/internal/service"
	"exo/cmd/internal/settings"
	"exo/http/overview"
)

const (
	idleInterval = 2 * time.Second
	busyInterval = 500 * time.Millisecond
	// refusedInterval is long, because each try derives the API key again.
	refusedInterval = 10 * time.Second
	// restartGrace is how long a node may be away before that is a problem.
	restartGrace = 20 * time.Second
)

// A Desktop is the user's session. Its dialogs return [context.Canceled] if they are dismissed.
type Desktop interface {
	Open(url string) error
	Copy(text string) error
	Notify(menu.Notice)
	Tell(ctx context.Context, title, text string) error
	Ask(ctx context.Context, title, prompt string) (string, error)
	Choose(ctx context.Context, title, text, first, second string) (string, error)
}

// Config is what an App works with.
type Config struct {
	Settings settings.Settings
	// Exo and Self are the paths of the two programs.
	Exo, Self string
	// HasService keeps the app from starting a node unasked, which would take the service's place.
	HasService bool
	Login      service.LoginItem
	Desktop    Desktop
	// Show draws a menu. It must not block.
	Show func(menu.Menu)
}

// An App is safe for concurrent use.
type App struct {
	Config
	ctx  context.Context
	quit context.CancelFunc
	wake chan struct{}
	// dialog is held while one is open.
	dialog sync.Mutex
	signIn signInPage
	news   menu.News // Only Run uses it.

	mu    sync.Mutex
	state menu.State
	// api is nil unless the node answered the last poll.
	api *client.Client
	// child is the last node that the app started, running or not.
	child *child
	// graceEnds is when a node's absence becomes a problem.
	graceEnds, invitationEnds time.Time
}

// New returns an app that quits when the context ends.
func New(ctx context.Context, config Config) *App {
	a := &App{Config: config, wake: make(chan struct{}, 1), graceEnds: time.Now().Add(restartGrace)}
	a.ctx, a.quit = context.WithCancel(ctx)
	a.signIn.dir = config.Settings.Cache
	return a
}

// Run returns once the app has quit, and a node that it started has stopped.
func (a *App) Run() {
	a.update(func() {
		if !a.HasService {
			a.startNode()
		}
	})
	for a.ctx.Err() == nil {
		select {
		case <-time.After(a.poll()):
		case <-a.wake:
		case <-a.ctx.Done():
		}
	}
	a.signIn.remove()
	a.stopNode()
	a.dialog.Lock() // Its process must not outlive the app.
	defer a.dialog.Unlock()
}

// Quit makes Run return.
func (a *App) Quit() { a.quit() }

// update changes the guarded fields, and shows the result.
func (a *App) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	a.state.OwnsNode, a.state.AtLogin = a.child.running(), a.Login.Enabled()
	a.Show(menu.Of(a.state))
}

func (a *App) pollSoon() {
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

// poll asks the node for its overview, and returns when to ask again.
func (a *App) poll() (interval time.Duration) {
	api, view, err := a.overview()
	if a.ctx.Err() != nil {
		return 0
	}
	var notices []menu.Notice
	a.update(func() {
		switch {
		case a.state.Phase == menu.Quitting:
			interval = idleInterval
		case err != nil:
			notices, interval = a.missed(err)
		default:
			notices, interval = a.news.Step(view), a.heard(api, view)
		}
	})
	go func() {
		for _, notice := range notices {
			a.Desktop.Notify(notice)
		}
	}()
	return interval
}

// overview checks the address each time, so that the key never goes to a port that the node has given up.
func (a *App) overview() (*client.Client, overview.Cluster, error) {
	api, _ := a.connection()
	url, err := local.ReadLocked(a.Settings.AddressFile)
	if err == nil && (api == nil || api.URL != url) {
		api, err = local.Client(a.Settings.Paths)
	}
	if err != nil {
		return nil, overview.Cluster{}, err
	} else if api == nil {
		return nil, overview.Cluster{}, errNoAPI
	}
	view, err := api.Cluster(a.ctx)
	if err != nil {
		api.Close()
	}
	return api, view, err
}

var errNoAPI = errors.New("it has published no API: it is still starting, or has no-api set")

func (a *App) connection() (*client.Client, overview.Cluster) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.api, a.state.View
}

func (a *App) heard(api *client.Client, view overview.Cluster) (interval time.Duration) {
	joined := slices.ContainsFunc(view.Members, func(m overview.Member) bool {
		return !slices.ContainsFunc(a.state.View.Members, func(known overview.Member) bool { return known.ID == m.ID })
	})
	if joined || time.Now().After(a.invitationEnds) {
		a.state.Invitation = ""
	}
	if !a.child.running() {
		a.child = nil // How it ended no longer explains anything.
	}
	a.api, a.graceEnds = api, time.Now().Add(restartGrace)
	a.state.Phase, a.state.Problem, a.state.View = menu.Connected, "", view
	if status := menu.Of(a.state).Status; status == menu.Working || status == menu.Recovering {
		return busyInterval
	}
	return idleInterval
}

func (a *App) missed(err error) (notices []menu.Notice, interval time.Duration) {
	was := a.state.Phase
	a.api, a.state.Invitation = nil, "" // A node that restarts forgets its invitation.
	_, absent := errors.AsType[client.Unreachable](err)
	running := a.child.running() || local.Running(a.Settings.PIDFile)
	switch failure := a.child.failure(); {
	case failure != "" && !running:
		a.state.Phase, a.state.Problem, interval = menu.Stopped, failure, idleInterval
	case (absent || errors.Is(err, errNoAPI)) && time.Now().Before(a.graceEnds):
		if a.state.Problem = ""; was != menu.Starting {
			a.state.Phase = menu.Reconnecting
		}
		return nil, busyInterval
	case running:
		a.state.Phase, a.state.Problem, interval = menu.Unreachable, err.Error(), refusedInterval
	default:
		a.state.Phase, a.state.Problem, interval = menu.Stopped, "", idleInterval
	}
	if a.state.Phase != was {
		notices = []menu.Notice{menu.NewNotice(menu.Of(a.state).Headline, a.state.Problem)}
	}
	return notices, interval
}

// startNode does nothing if one runs. The caller holds the lock.
func (a *App) startNode() {
	if a.ctx.Err() != nil || a.child.running() {
		return
	}
	a.state.Phase, a.state.Problem, a.graceEnds = menu.Starting, "", time.Now().Add(restartGrace)
	if a.child = nil; !local.Running(a.Settings.PIDFile) {
		a.child = start(a.Exo, a.pollSoon)
	}
}

// stopNode stops only a node that the app started, and reports whether there was one.
func (a *App) stopNode() bool {
	var node *child
	a.update(func() {
		if a.child.running() {
			node, a.state.Phase = a.child, menu.Quitting
		}
	})
	if node != nil {
		node.stop()
	}
	return node != nil
}
