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
	"exo/http/overview"
)

const (
	redrawInterval = 100 * time.Millisecond
	retryInterval  = time.Second
)

// A launcher loads the models given to "exo run", and shows their progress.
type launcher struct {
	node                  *node.Node
	out                   *console.Console
	worker, quiet, hasKey bool
}

// launchAll looks up every model first, so that a typo in the last one fails before hours of downloads.
func (l launcher) launchAll(ctx context.Context, models []string, draft cluster.ModelID, kvBits int) (err error) {
	options := cluster.Options{Either: true, KVBits: kvBits}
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
		if cards[i].Kind == cluster.LoRAAdapter {
			adapter := cards[i]
			if cards[i], err = l.node.BaseCard(ctx, adapter); err != nil {
				return err
			}
			l.out.Log.Info(fmt.Sprintf("requests that name %s get that adapter on %s", adapter.Model, cards[i].Model))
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
	// Building the environment here reports a missing prerequisite once, and not as five failed restarts.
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

// card waits for the node to join its cluster, since the model may be only on another member's disk.
func (l launcher) card(ctx context.Context, name cluster.ModelID) (cluster.Card, error) {
	for {
		view := l.node.View()
		model := node.Resolve(view, string(name))
		repairing := slices.ContainsFunc(view.Members(), func(n core.NodeView) bool { return slices.Contains(n.Status.Repairing, model) })
		if _, stored := view.StoredCard(model); stored || (view.Settled && !repairing) {
			return l.node.Card(ctx, model)
		}
		if err := client.Sleep(ctx, redrawInterval); err != nil {
			return cluster.Card{}, err
		}
	}
}

// place retries until the model fits, since other nodes may be about to start.
func (l launcher) place(ctx context.Context, place *cluster.Place) (cluster.InstanceID, error) {
	for warned := false; ; warned = true {
		answer, err := l.node.Submit(ctx, cluster.Command{ID: cluster.CommandID(uuid.NewString()), Place: place})
		statusErr, refused := errors.AsType[*cluster.StatusError](err)
		if refused && statusErr.Code == cluster.NotStored && answer.Instance.ID != "" {
			l.out.Log.Warn(err.Error()) // The next start asks for the model again anyway.
			return answer.Instance.ID, nil
		}
		if !refused || (statusErr.Code != cluster.NoFit && statusErr.Code != cluster.TimedOut && statusErr.Code != cluster.NotStored) {
			return answer.Instance.ID, err
		}
		if !warned {
			l.out.Log.Warn(err.Error() + ". Waiting for more nodes or more memory")
		}
		if err := client.Sleep(ctx, retryInterval); err != nil {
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
			l.printExample(card)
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

// printExample shows how to query a ready model. Ids contain no quotes, so they need no escaping.
func (l launcher) printExample(card cluster.Card) {
	l.out.Status("")
	if l.quiet || !l.node.APIAddr.IsValid() {
		return
	}
	authorization := ""
	if l.hasKey {
		authorization = ` -H "Authorization: Bearer $(exo key show --api)"`
	}
	route, body := exampleFor(card)
	url := l.node.LocalURL()
	l.out.Printf("\n%s is ready. Ask it something in the dashboard, at %s, or with:\n\n", card.Model, url)
	if card.Kind.Generative() {
		l.out.Printf("  exo chat %s\n\n", card.Model)
	}
	l.out.Printf("  curl %s/v1/%s%s %s\n\n", url, route, authorization, fmt.Sprintf(body, card.Model))
}

// exampleFor returns a route, and curl's arguments with a %s for the model.
func exampleFor(card cluster.Card) (route, body string) {
	switch card.Kind {
	case cluster.ImageEditor:
		return "images/edits", `-F image=@photo.jpg \
    -F model=%s -F 'prompt=Make it winter' -F response_format=url`
	case cluster.EmbeddingModel:
		return "embeddings", `-d '{"model": "%s", "input": "Why is the sky blue?"}'`
	case cluster.Reranker:
		return "rerank", `-d '{
    "model": "%s", "query": "Why is the sky blue?", "documents": ["Grass is green.", "Air scatters blue light."]}'`
	case cluster.SpeechModel:
		return "audio/transcriptions", `-F file=@recording.mp3 -F model=%s`
	case cluster.ImageGenerator:
		return "images/generations", `-d '{
    "model": "%s", "prompt": "A lighthouse at dusk", "response_format": "url"}'`
	}
	return "chat/completions", `-d '{
    "model": "%s", "stream": true,
    "messages": [{"role": "user", "content": "Why is the sky blue?"}]}'`
}

// progress describes an instance that is starting, summed over its nodes. It is empty when there is
// nothing to count.
func progress(view core.View, instance cluster.Instance, request *cluster.InstanceSpec) string {
	card := request.Card
	var download cluster.Download
	for _, node := range view.Members() {
		for _, d := range node.Status.Downloads {
			if d.Model == card.Model || d.Model == card.TowerRepo || (request.Draft != nil && d.Model == request.Draft.Model) {
				download.Done += d.Done
				download.Total += d.Total
				download.BytesPerSecond += d.BytesPerSecond
			}
		}
	}
	if download.Total > 0 {
		return "downloading " + screen.Bar(download.Done, download.Total) + " " + downloadText(download)
	}

	loaded := 0
	if a := instance.Assignment; a != nil {
		for rank := range a.Shards {
			report, _ := view.Report(a, rank)
			loaded += report.LayersLoaded
		}
		if a.Tensor {
			loaded /= len(a.Shards) // Every rank loads every layer.
		}
	}
	if loaded == 0 {
		return ""
	}
	return fmt.Sprintf("loading     %s %d of %d layers", screen.Bar(int64(loaded), int64(card.Layers)), loaded, card.Layers)
}

func downloadText(download cluster.Download) string {
	text := fmt.Sprintf("%s of %s", overview.Size(download.Done), overview.Size(download.Total))
	if download.BytesPerSecond > 0 {
		text += fmt.Sprintf(", %s, %s left", overview.Rate(download.BytesPerSecond), download.TimeLeft())
	}
	return text
}
