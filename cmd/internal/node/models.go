package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/google/uuid"

	"exo/cmd/internal/settings"
	"exo/core"
	"exo/core/cluster"
	"exo/core/input"
	"exo/native/engine"
	"exo/native/hardware"
	"exo/storage/catalog"
	"exo/storage/models"
)

const progressInterval = 200 * time.Millisecond

// OpenModels returns the model store for these settings. The log may be nil.
func OpenModels(s settings.Settings, log *slog.Logger) *models.Store {
	return models.New(models.Config{
		DefaultDir: s.DefaultModelsDir, Dirs: s.ModelsDirs, ReadOnlyDirs: s.ReadOnlyModelDirs, HubCache: s.HubCache, HashCacheDir: s.VerifiedDir,
		OllamaDirs: s.OllamaDirs, LMStudioDirs: s.LMStudioDirs,
		Endpoint: s.HubEndpoint, Token: s.HubToken, Offline: s.Offline, NoDownloads: s.NoDownloads, Log: log,
	})
}

// Preflight returns a check that a model's config and tokenizer load, for downloads without a node. It
// returns nil if it cannot check, and installs no engine, since this computer may never run a model.
func Preflight(ctx context.Context, s settings.Settings, card cluster.Card) func(dir string) error {
	e := engine.New(engine.Config{Dir: s.Engine, Backend: hardware.Backend(), Log: slog.New(slog.DiscardHandler)})
	if !card.HasPreflight() || !e.Installed() {
		return nil
	}
	return func(dir string) error {
		if problem, _ := e.Preflight(ctx, dir); problem != "" { // If the check itself fails, the download proceeds.
			return fmt.Errorf("%s cannot start, so its weights were not fetched: %s", card.Model, problem)
		}
		return nil
	}
}

// Card describes the model that a name means, from a copy on some member's disk if there is one, or else from the hub.
// An error is a [*cluster.StatusError].
func (n *Node) Card(ctx context.Context, model cluster.ModelID) (cluster.Card, error) {
	return n.card(ctx, model, cluster.Invalid)
}

func (n *Node) card(ctx context.Context, model cluster.ModelID, ifUnknown cluster.ErrorCode) (cluster.Card, error) {
	view := n.View()
	model = Resolve(view, string(model))
	card, err := LoadableCard(view.State, model, func() (cluster.Card, error) { return n.lookUp(ctx, view, model, ifUnknown) })
	if err != nil || !card.LacksTower() {
		return card, err
	}
	tower, _ := view.StoredCard(card.TowerRepo)
	return n.models.WithTower(ctx, card.WithTower(tower)), nil
}

func (n *Node) lookUp(ctx context.Context, view core.View, model cluster.ModelID, ifUnknown cluster.ErrorCode) (cluster.Card, error) {
	card, found := view.StoredCard(model)
	if !found {
		var err error
		if card, err = n.models.Card(ctx, model); errors.Is(err, models.ErrUnknownModel) {
			return card, &cluster.StatusError{Code: ifUnknown, Reason: err.Error()}
		} else if err != nil {
			return card, &cluster.StatusError{Code: cluster.Unavailable, Reason: err.Error()}
		}
		if stored, found := view.StoredCard(card.Model); found { // The hub has settled the tag.
			card = stored
		} else if strings.HasPrefix(string(card.Model), cluster.LocalOwner+"/") {
			n.scan() // A command has just linked its folder, and no other node could get it elsewhere.
		}
	}
	return engine.WithProvenSplits(card), nil
}

// pull downloads a model, with its vision encoder or an adapter's base, and returns once a node's inventory has them or the
// context ends. An error is a [*cluster.StatusError].
func (n *Node) pull(ctx context.Context, model cluster.ModelID, progress func(cluster.Download)) error {
	card, err := n.card(ctx, model, cluster.NotFound)
	if err == nil {
		err = n.pullFiles(ctx, card, progress)
	}
	if err == nil && card.Tower != nil {
		err = n.pullFiles(ctx, *card.Tower, func(cluster.Download) {}) // No progress, or clients' bars would jump back.
	}
	if base := BaseToPull(n.View(), card); err == nil && base != "" {
		if card, err = n.card(ctx, base, cluster.NotFound); err == nil {
			err = n.pullFiles(ctx, card, progress)
		}
		if err != nil {
			return BaseFailed(model, err)
		}
	}
	return err
}

func (n *Node) pullFiles(ctx context.Context, card cluster.Card, progress func(cluster.Download)) error {
	id := cluster.CommandID(uuid.NewString())
	answers := n.ask(id, input.Pull{Pull: id, Card: card})
	defer context.AfterFunc(ctx, func() { n.emit(input.CancelPull{Pull: id}) })()
	for {
		select {
		case answer := <-answers:
			return errorIn(answer)
		case <-time.After(progressInterval):
			for _, node := range n.View().Nodes {
				if download, ok := node.Status.Download(card.Model); ok {
					progress(download)
					break
				}
			}
		}
	}
}

// nodeCommand returns once the given node has executed a command, or with a [*cluster.StatusError].
func (n *Node) nodeCommand(ctx context.Context, node cluster.NodeID, command cluster.NodeCommand) error {
	_, err := await(ctx, n.ask(command.ID, input.NodeCommand{Node: node, Command: command}))
	return err
}

// watchDamage rescans as soon as a download or a peer's request finds a damaged file.
func (n *Node) watchDamage() {
	for {
		select {
		case <-n.models.Damaged():
			n.scan()
		case <-n.background.Done():
			return
		}
	}
}

func (n *Node) scan() {
	n.inventoryMu.Lock()
	defer n.inventoryMu.Unlock()
	inventory := n.models.Scan()
	inventory.Dir = strings.ToValidUTF8(n.settings.DefaultModelsDir, "\uFFFD")
	for i, local := range inventory.Models {
		inventory.Models[i].Card = withCatalog(local.Card)
	}
	for i, part := range inventory.Partial {
		inventory.Partial[i].Card = withCatalog(part.Card)
	}
	n.emit(input.Scanned{Inventory: inventory})
}

// withCatalog applies the built-in catalogue's restrictions to a scanned card, which on-demand loads use as
// it is.
func withCatalog(card cluster.Card) cluster.Card {
	return engine.WithProvenSplits(catalog.BuiltIn().Restrict(cluster.State{}, card))
}
