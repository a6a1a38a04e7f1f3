package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"exo/core"
	"exo/core/cluster"
	"exo/http"
	"exo/native/engine"
	"exo/storage/catalog"
)

const cardsInterval = 5 * time.Second

func (n *Node) catalog() http.Catalog {
	return http.Catalog{
		BuiltIn: catalog.BuiltIn(), ImageModels: n.settings.ImageModels,
		Loadable: engine.CheckLoadable, Proven: engine.WithProvenSplits, Search: n.search,
	}
}

func (n *Node) search(ctx context.Context, query string, limit int) (results []http.HubModel, _ error) {
	found, err := n.models.Search(ctx, query, limit)
	for _, model := range found {
		results = append(results, http.HubModel(model))
	}
	return results, err
}

// Resolve returns the id that a name stands for in a cluster.
func Resolve(view core.View, name string) cluster.ModelID {
	view.Library = catalog.Library() // A view made without a node has none.
	return view.Resolve(catalog.BuiltIn(), name)
}

// LoadableCard returns the card from lookUp, restricted by the model's catalogue entry. It rejects a model
// that no runner can load, before the look-up if the entry already shows that.
func LoadableCard(state cluster.State, model cluster.ModelID, lookUp func() (cluster.Card, error)) (cluster.Card, error) {
	entry, _ := catalog.BuiltIn().Find(state, model)
	if err := engine.CheckLoadable(entry); err != nil {
		return cluster.Card{}, &cluster.StatusError{Code: cluster.Invalid, Reason: err.Error()}
	}
	card, err := lookUp()
	if err != nil {
		return card, err
	}
	if err := engine.CheckLoadable(cluster.CatalogEntry{Card: card}); err != nil {
		return cluster.Card{}, &cluster.StatusError{Code: cluster.Invalid, Reason: err.Error()}
	}
	return catalog.BuiltIn().Restrict(state, card), nil
}

// watchCards submits the custom card files to the cluster, and logs each problem once.
func (n *Node) watchCards() {
	var logged []string
	submit := func() {
		cards, problems := catalog.ReadCustom(n.settings.CustomCards)
		problems = append(problems, n.submitCards(cards)...)
		var current []string
		for _, problem := range problems {
			if current = append(current, problem.Error()); !slices.Contains(logged, problem.Error()) && n.background.Err() == nil {
				n.log.Warn("skipping a model card", "error", problem)
			}
		}
		logged = current
		n.skippedCards.Store(&current)
	}
	submit()
	n.every(cardsInterval, submit)
}

func (n *Node) cardProblems() []string { return *cmp.Or(n.skippedCards.Load(), new([]string)) }

func (n *Node) submitCards(cards []catalog.Custom) (problems []error) {
	view := n.View()
	for _, card := range cards {
		file := cluster.CardFile{Node: view.Self, Digest: card.Digest}
		if held, _ := view.State.CustomCard(card.Entry.Key()); slices.Contains(held.Files, file) {
			continue // This version of the file has been submitted already.
		}
		if card.OnlyDefaults {
			var known bool
			if card.Entry, known = withDefaults(view, card.Entry); !known {
				problems = append(problems, fmt.Errorf("%s: it has only defaults, so it waits until a node has %s", card.Path, card.Entry.Key()))
				continue
			}
		}
		command := cluster.Command{ID: cluster.CommandID(uuid.NewString()), AddCard: &cluster.AddCard{Entry: card.Entry, File: &file}}
		if _, err := n.Submit(n.background, command); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", card.Path, err))
		}
	}
	return problems
}

// withDefaults completes a card that has only defaults, from the catalogue or from the model's files.
func withDefaults(view core.View, defaults cluster.CatalogEntry) (_ cluster.CatalogEntry, known bool) {
	entry, listed := catalog.BuiltIn().Find(cluster.State{}, defaults.Key())
	if !listed || entry.Card.Layers == 0 { // A twin's entry has no figures.
		if entry.Card, known = view.StoredCard(defaults.Key()); !known {
			return defaults, false
		}
	}
	entry.Sampling, entry.Thinking, entry.NonThinking = defaults.Sampling, defaults.Thinking, defaults.NonThinking
	return entry, true
}
