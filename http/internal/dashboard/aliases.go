package dashboard

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
)

// An adapter is a LoRA adapter on some node's disk.
type adapter struct {
	cluster.Card
	// RunsOn is the version of its base that the cluster has, if any.
	RunsOn cluster.ModelID
}

func adapterOf(view core.View, card cluster.Card) adapter {
	base, _ := view.BaseOf(card)
	return adapter{card, base.Model}
}

func adaptersOf(view core.View) (adapters []adapter) {
	found := map[cluster.ModelID]cluster.Card{}
	for _, local := range view.Models() {
		if local.Card.Kind == cluster.LoRAAdapter {
			found[local.Card.Model] = local.Card
		}
	}
	for _, id := range slices.Sorted(maps.Keys(found)) {
		adapters = append(adapters, adapterOf(view, found[id]))
	}
	return adapters
}

type aliasList struct {
	Aliases []aliasRow
	// Models are those that a new alias is likely to stand for.
	Models []cluster.ModelID
}

type aliasRow struct {
	overview.Alias
	// Missing says that no node has its model.
	Missing, Chats bool
}

func (d *Dashboard) aliases(*http.Request) (aliasList, error) {
	view := d.cluster.Node.View()
	list := aliasList{Models: view.ModelIDs()}
	for _, alias := range view.State.LiveAliases() {
		base, _, _ := view.Adapted(d.cluster.Catalog.BuiltIn, view.Resolve(d.cluster.Catalog.BuiltIn, alias.Name))
		card, _ := view.StoredCard(base)
		missing := !slices.Contains(list.Models, base)
		list.Aliases = append(list.Aliases, aliasRow{overview.AliasOf(alias.Name, *alias.Spec), missing, !missing && !card.Kind.Whole()})
	}
	return list, nil
}

// Settings lists the defaults other than the system prompt, in the words of the form.
func (a aliasRow) Settings() []string {
	settings := slices.Concat(
		setting("context", a.ContextLength), setting("most tokens", a.MaxTokens), setting("temperature", a.Temperature),
		setting("top p", a.TopP), setting("top k", a.TopK), setting("min p", a.MinP),
		setting("repetition penalty", a.RepetitionPenalty), setting("repetition window", a.RepetitionContextSize),
		setting("presence penalty", a.PresencePenalty), setting("frequency penalty", a.FrequencyPenalty))
	if len(a.Stop) > 0 {
		settings = append(settings, overview.Count(len(a.Stop), "stop string"))
	}
	return settings
}

func setting[T any](label string, value *T) []string {
	if value == nil {
		return nil
	}
	return []string{fmt.Sprint(label, " ", *value)}
}
