package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"exo/cmd/internal/settings"
	"exo/core/input"
	"exo/core/wire"
	"exo/native/engine"
	"exo/native/hardware"
	"exo/storage/catalog"
	"exo/storage/models"
)

const progressInterval = 200 * time.Millisecond

// OpenModels returns the store that a node with these settings has. The log may be nil.
func OpenModels(s settings.Settings, log *slog.Logger) *models.Store {
	return models.New(models.Config{
		DefaultDir: s.DefaultModelsDir, Dirs: s.ModelsDirs, ReadOnlyDirs: s.ReadOnlyModelDirs, HubCache: s.HubCache, VerdictsDir: s.Verdicts,
		Endpoint: s.HubEndpoint, Token: s.HubToken, Offline: s.Offline, NoDownloads: s.NoDownloads, Log: log,
	})
}

// Preflight returns what tries a model's small files for a download with no node, or nil if nothing
// can. It installs no engine, since this computer may never run a model.
func Preflight(ctx context.Context, s settings.Settings, card wire.Card) func(dir string) error {
	e := engine.New(engine.Config{Dir: s.Engine, Backend: hardware.Backend(), Log: slog.New(slog.DiscardHandler)})
	if card.Draws() || card.IsTower || !e.Installed() {
		return nil
	}
	return func(dir string) error {
		if flaw, _ := e.Preflight(ctx, dir); flaw != "" { // An error says nothing about the model.
			return fmt.Errorf("%s cannot start, so its weights were not fetched: %s", card.Model, flaw)
		}
		return nil
	}
}

// Card describes a model, from a copy on some member's disk if there is one, or else from the hub.
// An error is a [*wire.Refusal].
func (h *Host) Card(ctx context.Context, model wire.ModelID) (wire.Card, error) {
	return h.card(ctx, model, wire.Invalid)
}

func (h *Host) card(ctx context.Context, model wire.ModelID, ifUnknown wire.RefusalCode) (wire.Card, error) {
	card, err := LoadableCard(h.View().State, model, func() (wire.Card, error) { return h.lookUp(ctx, model, ifUnknown) })
	if err != nil || !card.LacksTower() {
		return card, err
	}
	tower, _ := h.View().Shelved(card.TowerRepo)
	return h.models.WithTower(ctx, card.WithTower(tower)), nil
}

func (h *Host) lookUp(ctx context.Context, model wire.ModelID, ifUnknown wire.RefusalCode) (wire.Card, error) {
	card, found := h.View().Shelved(model)
	if !found {
		var err error
		if card, err = h.models.Card(ctx, model); errors.Is(err, models.ErrUnknownModel) {
			return card, &wire.Refusal{Code: ifUnknown, Reason: err.Error()}
		} else if err != nil {
			return card, &wire.Refusal{Code: wire.Unavailable, Reason: err.Error()}
		}
	}
	return engine.WithProvenSplits(card), nil
}

// pull downloads a model and its tower until they are on a shelf, or the context ends. An error is a [*wire.Refusal].
func (h *Host) pull(ctx context.Context, model wire.ModelID, progress func(wire.Download)) error {
	card, err := h.card(ctx, model, wire.NotFound)
	if err == nil {
		err = h.pullFiles(ctx, card, progress)
	}
	if err == nil && card.Tower != nil {
		err = h.pullFiles(ctx, *card.Tower, func(wire.Download) {}) // Clients' meters never go back.
	}
	return err
}

func (h *Host) pullFiles(ctx context.Context, card wire.Card, progress func(wire.Download)) error {
	id := wire.CommandID(uuid.NewString())
	answers := h.ask(id, input.Pull{Pull: id, Card: card})
	defer context.AfterFunc(ctx, func() { h.emit(input.CancelPull{Pull: id}) })()
	for {
		select {
		case answer := <-answers:
			return refusalIn(answer)
		case <-time.After(progressInterval):
			for _, node := range h.View().Nodes {
				if download, ok := node.Reading.Download(card.Model); ok {
					progress(download)
					break
				}
			}
		}
	}
}

// order returns once a node has carried an order out, or with a [*wire.Refusal].
func (h *Host) order(ctx context.Context, node wire.NodeID, order wire.Order) error {
	select {
	case answer := <-h.ask(order.ID, input.Order{Node: node, Order: order}):
		return refusalIn(answer)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// watchDamage tells the core at once of what a fetch or a peer's question has found.
func (h *Host) watchDamage() {
	for {
		select {
		case <-h.models.Damaged():
			h.scan()
		case <-h.background.Done():
			return
		}
	}
}

func (h *Host) scan() {
	h.shelfMu.Lock()
	defer h.shelfMu.Unlock()
	shelf := h.models.Scan()
	for i, local := range shelf.Models {
		shelf.Models[i].Card = shelved(local.Card)
	}
	for i, part := range shelf.Parts {
		shelf.Parts[i].Card = shelved(part.Card)
	}
	h.emit(input.Scanned{Shelf: shelf})
}

// shelved adds to a folder's card what this release knows of the model, for loading it on demand.
func shelved(card wire.Card) wire.Card {
	return engine.WithProvenSplits(catalog.BuiltIn().Restrict(wire.State{}, card))
}
