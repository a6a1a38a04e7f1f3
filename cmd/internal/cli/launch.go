package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"exo/cmd/internal/client"
	"exo/cmd/internal/console"
	"exo/cmd/internal/host"
	"exo/cmd/internal/screen"
	"exo/core"
	"exo/core/wire"
)

const (
	redrawInterval = 100 * time.Millisecond
	askInterval    = time.Second
)

// A launcher is a client of the node, like any other: it asks for a model and watches it come up.
type launcher struct {
	node                 *host.Host
	out                  *console.Console
	worker, quiet, keyed bool
}

// launchAll looks every model up first, so that a typo in the last does not show after hours of downloads.
func (l launcher) launchAll(ctx context.Context, models []string, draft wire.ModelID) (err error) {
	options := wire.Options{Either: true}
	if draft != "" {
		card, err := l.card(ctx, draft)
		if err != nil {
			return err
		}
		options.Draft = &card
	}
	cards := make([]wire.Card, len(models))
	for i, model := range models {
		if cards[i], err = l.card(ctx, wire.ModelID(model)); err != nil {
			return err
		}
		// The master would refuse it too, but only once the engine has been built.
		if err := options.Check(cards[i]); err != nil {
			return err
		}
	}
	for _, card := range cards {
		if err := l.launch(ctx, &wire.Place{Card: card, Reuse: true, Options: options}); err != nil {
			return err
		}
	}
	return nil
}

func (l launcher) launch(ctx context.Context, place *wire.Place) error {
	// Found out here, a missing prerequisite is one message and not five failed generations.
	if l.worker {
		if err := l.node.PrepareEngine(ctx, place.Card.Stack()); err != nil {
			return err
		}
	}
	id, err := l.place(ctx, place)
	if err != nil {
		return err
	}
	return l.watch(ctx, id, place.Card)
}

// card first lets the node find its cluster, since the model may be on another member's disk only.
func (l launcher) card(ctx context.Context, model wire.ModelID) (wire.Card, error) {
	for {
		view := l.node.View()
		mending := slices.ContainsFunc(view.Members(), func(n core.NodeView) bool { return slices.Contains(n.Reading.Mending, model) })
		if _, shelved := view.Shelved(model); shelved || (view.Settled && !mending) {
			return l.node.Card(ctx, model)
		}
		if err := client.Sleep(ctx, redrawInterval); err != nil {
			return wire.Card{}, err
		}
	}
}

// place asks until the model fits: its other computers may be about to be started.
func (l launcher) place(ctx context.Context, place *wire.Place) (wire.InstanceID, error) {
	for told := false; ; told = true {
		answer, err := l.node.Submit(ctx, wire.Command{ID: wire.CommandID(uuid.NewString()), Place: place})
		refusal, refused := errors.AsType[*wire.Refusal](err)
		if refused && refusal.Code == wire.NotStored && answer.Instance.ID != "" {
			l.out.Log.Warn(err.Error()) // The next start asks for the model again anyway.
			return answer.Instance.ID, nil
		}
		if !refused || (refusal.Code != wire.NoFit && refusal.Code != wire.TimedOut && refusal.Code != wire.NotStored) {
			return answer.Instance.ID, err
		}
		if !told {
			l.out.Log.Warn(err.Error() + ". Waiting for more nodes or more memory")
		}
		if err := client.Sleep(ctx, askInterval); err != nil {
			return "", err
		}
	}
}

func (l launcher) watch(ctx context.Context, id wire.InstanceID, card wire.Card) error {
	defer l.out.Status("")
	var reported time.Time
	for {
		view := l.node.View()
		instance, _ := view.State.Instance(id)
		switch condition := view.Condition(id); {
		case view.State.Wish(id) == nil:
			return nil // Someone has deleted it.
		case condition == core.Parked:
			return fmt.Errorf("cannot serve %s: %s", card.Model, instance.Waiting)
		case condition == core.Ready:
			l.invite(card)
			return nil
		}
		if line := progress(view, instance, view.State.Wish(id)); l.out.IsTerminal && !l.quiet {
			l.out.Status(line)
		} else if line != "" && time.Since(reported) >= screen.ReportInterval {
			reported = time.Now()
			l.out.Log.Info(line)
		}
		if err := client.Sleep(ctx, redrawInterval); err != nil {
			return err
		}
	}
}

// invite can quote the model as it does because an id has no quotes in it.
func (l launcher) invite(card wire.Card) {
	l.out.Status("")
	if l.quiet || !l.node.APIAddr.IsValid() {
		return
	}
	authorization := ""
	if l.keyed {
		authorization = ` -H "Authorization: Bearer $(exo key show --api)"`
	}
	route, body := exampleFor(card)
	url := l.node.LocalURL()
	l.out.Printf("\n%s is ready. Ask it something in the dashboard, at %s, or with:\n\n", card.Model, url)
	if !card.Draws() {
		l.out.Printf("  exo chat %s\n\n", card.Model)
	}
	l.out.Printf("  curl %s/v1/%s%s %s\n\n", url, route, authorization, fmt.Sprintf(body, card.Model))
}

// exampleFor returns a route, and curl's arguments with a place for the model.
func exampleFor(card wire.Card) (route, body string) {
	switch {
	case card.Edits():
		return "images/edits", `-F image=@photo.jpg \
    -F model=%s -F 'prompt=Make it winter' -F response_format=url`
	case card.Draws():
		return "images/generations", `-d '{
    "model": "%s", "prompt": "A lighthouse at dusk", "response_format": "url"}'`
	}
	return "chat/completions", `-d '{
    "model": "%s", "stream": true,
    "messages": [{"role": "user", "content": "Why is the sky blue?"}]}'`
}
