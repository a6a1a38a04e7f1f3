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
	"exo/cmd/internal/node"
	"exo/cmd/internal/screen"
	"exo/core"
	"exo/core/cluster"
)

const (
	redrawInterval = 100 * time.Millisecond
	askInterval    = time.Second
)

// A launcher is a client of the node, like any other: it asks for a model and watches it come up.
type launcher struct {
	node                 *node.Node
	out                  *console.Console
	worker, quiet, keyed bool
}

// launchAll looks every model up first, so that a typo in the last does not show after hours of downloads.
func (l launcher) launchAll(ctx context.Context, models []string, draft cluster.ModelID) (err error) {
	options := cluster.Options{Either: true}
	if draft != "" {
		card, err := l.card(ctx, draft)
		if err != nil {
			return err
		}
		options.Draft = &card
	}
	cards := make([]cluster.Card, len(models))
	for i, model := range models {
		if cards[i], err = l.card(ctx, cluster.ModelID(model)); err != nil {
			return err
		}
		// The master would refuse it too, but only once the engine has been built.
		if err := options.Check(cards[i]); err != nil {
			return err
		}
	}
	for _, card := range cards {
		if err := l.launch(ctx, &cluster.Place{Card: card, Reuse: true, Options: options}); err != nil {
			return err
		}
	}
	return nil
}

func (l launcher) launch(ctx context.Context, place *cluster.Place) error {
	// Found out here, a missing prerequisite is one message and not five failed generations.
	if l.worker {
		if err := l.node.PrepareEngine(ctx, place.Card.Environment()); err != nil {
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
func (l launcher) card(ctx context.Context, model cluster.ModelID) (cluster.Card, error) {
	for {
		view := l.node.View()
		repairing := slices.ContainsFunc(view.Members(), func(n core.NodeView) bool { return slices.Contains(n.Status.Repairing, model) })
		if _, stored := view.StoredCard(model); stored || (view.Settled && !repairing) {
			return l.node.Card(ctx, model)
		}
		if err := client.Sleep(ctx, redrawInterval); err != nil {
			return cluster.Card{}, err
		}
	}
}

// place asks until the model fits: its other computers may be about to be started.
func (l launcher) place(ctx context.Context, place *cluster.Place) (cluster.InstanceID, error) {
	for told := false; ; told = true {
		answer, err := l.node.Submit(ctx, cluster.Command{ID: cluster.CommandID(uuid.NewString()), Place: place})
		statusErr, refused := errors.AsType[*cluster.StatusError](err)
		if refused && statusErr.Code == cluster.NotStored && answer.Instance.ID != "" {
			l.out.Log.Warn(err.Error()) // The next start asks for the model again anyway.
			return answer.Instance.ID, nil
		}
		if !refused || (statusErr.Code != cluster.NoFit && statusErr.Code != cluster.TimedOut && statusErr.Code != cluster.NotStored) {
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

func (l launcher) watch(ctx context.Context, id cluster.InstanceID, card cluster.Card) error {
	defer l.out.Status("")
	var reported time.Time
	for {
		view := l.node.View()
		instance, _ := view.State.Instance(id)
		switch condition := view.Condition(id); {
		case view.State.Spec(id) == nil:
			return nil // Someone has deleted it.
		case condition == core.Parked:
			return fmt.Errorf("cannot serve %s: %s", card.Model, instance.Message)
		case condition == core.Ready:
			l.invite(card)
			return nil
		}
		if line := progress(view, instance, view.State.Spec(id)); l.out.IsTerminal && !l.quiet {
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
func (l launcher) invite(card cluster.Card) {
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
	if !card.Kind.Diffusion() {
		l.out.Printf("  exo chat %s\n\n", card.Model)
	}
	l.out.Printf("  curl %s/v1/%s%s %s\n\n", url, route, authorization, fmt.Sprintf(body, card.Model))
}

// exampleFor returns a route, and curl's arguments with a place for the model.
func exampleFor(card cluster.Card) (route, body string) {
	switch card.Kind {
	case cluster.ImageEditor:
		return "images/edits", `-F image=@photo.jpg \
    -F model=%s -F 'prompt=Make it winter' -F response_format=url`
	case cluster.ImageGenerator:
		return "images/generations", `-d '{
    "model": "%s", "prompt": "A lighthouse at dusk", "response_format": "url"}'`
	}
	return "chat/completions", `-d '{
    "model": "%s", "stream": true,
    "messages": [{"role": "user", "content": "Why is the sky blue?"}]}'`
}
