package ollama

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
)

// forever is how Ollama shows a model that stays loaded: as expiring in the far future.
const forever = 100 * 365 * 24 * time.Hour

type nameRequest struct {
	Model string `json:"model"`
	// Name is the older name of the field.
	Name string `json:"name"`
}

func (r nameRequest) name() string { return cmp.Or(r.Model, r.Name) }

func (api api) tags(*http.Request) (any, error) {
	var cards []cluster.Card
	view := api.relay.Node.View()
	for _, local := range view.Models() {
		cards = append(cards, view.AsServed(local.Card))
	}
	slices.SortStableFunc(cards, func(a, b cluster.Card) int { return cmp.Compare(a.Model, b.Model) })
	models := []object{}
	for _, card := range slices.CompactFunc(cards, func(a, b cluster.Card) bool { return a.Model == b.Model }) {
		models = append(models, onDisk(card))
	}
	for _, alias := range view.State.LiveAliases() {
		id := view.Resolve(api.relay.Catalog, alias.Name)
		if card, ok := view.StoredCard(relay.NamesIn(view, api.relay.Catalog).Base(id)); ok && alias.Name != cluster.AliasName(string(id)) {
			model := onDisk(card)
			model["name"], model["model"], model["digest"] = listedName(alias), listedName(alias), digest(fmt.Sprint(alias.Name, alias.Version))
			model["details"].(object)["parent_model"] = id
			models = append(models, model)
		}
	}
	return object{"models": models}, nil
}

func onDisk(card cluster.Card) object {
	model := listed(card)
	model["size"], model["modified_at"], model["capabilities"] = card.Bytes, time.Now().UTC(), capabilities(card)
	return model
}

func (api api) ps(*http.Request) (any, error) {
	models := []object{}
	for _, loaded := range api.relay.Node.View().Loaded() {
		if !loaded.Expires {
			loaded.ExpiresIn = forever
		}
		model := listed(loaded.Card)
		model["size"], model["size_vram"], model["context_length"] = loaded.Bytes, loaded.GPUBytes, loaded.Card.ContextLength
		model["expires_at"] = time.Now().UTC().Add(loaded.ExpiresIn)
		models = append(models, model)
	}
	return object{"models": models}, nil
}

func (api api) show(r *http.Request, body nameRequest) (any, error) {
	card, err := api.card(body.name())
	if err != nil {
		return nil, err
	}
	names, defaults := relay.NamesIn(api.relay.Node.View(), api.relay.Catalog), make([]inference.Prompt, 1)
	names.ApplyDefaults(body.name(), card.Model, defaults)
	alias, settings := cmp.Or(names.Alias(body.name()), &cluster.AliasSpec{}), parameters(defaults[0])
	card.ContextLength = alias.Limit(card.ContextLength)
	family := cmp.Or(card.Family, "unknown")
	info := object{"general.architecture": family, "general.basename": card.Model}
	for key, count := range map[string]int{"context_length": card.ContextLength, "embedding_length": card.HiddenSize, "block_count": card.Layers} {
		if count > 0 {
			info[family+"."+key] = count
		}
	}
	return object{
		"modelfile": modelfile(card.Model, alias.System, settings), "system": alias.System, "parameters": jsonio.OrNull(strings.Join(settings, "\n")),
		"template": cmp.Or(relay.Template(r.Context(), api.relay.Node, names.Base(card.Model)), "{{ .Prompt }}"), "modified_at": time.Now().UTC(),
		"details": details(card), "model_info": info, "capabilities": capabilities(card),
	}, nil
}

// card finds a downloaded or loaded model. Any other gets a 404, which makes Ollama's clients pull it.
func (api api) card(name string) (cluster.Card, error) {
	view := api.relay.Node.View()
	names := relay.NamesIn(view, api.relay.Catalog)
	id, err := names.Resolve(name)
	if err != nil {
		return cluster.Card{}, err
	}
	if card, ok := view.StoredCard(id); ok {
		return view.AsServed(card), nil
	}
	if card, ok := view.StoredCard(names.Base(id)); ok { // The name is BASE+ADAPTER.
		card.Model, card.Base = id, card.Model
		return card, nil
	}
	for _, loaded := range view.Loaded() {
		if loaded.Card.Model == id {
			return loaded.Card, nil
		}
	}
	return cluster.Card{}, names.NotFound(name)
}

func listed(card cluster.Card) object {
	return object{"name": card.Model, "model": card.Model, "digest": digest(string(card.Model) + "@" + card.Revision), "details": details(card)}
}

// digest makes up a stable SHA-256 digest, which clients use to tell models apart.
func digest(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(name))) }

func details(card cluster.Card) object {
	return object{
		"parent_model": card.Base, "format": card.Format.Name(), "family": card.Family, "families": []string{card.Family},
		"parameter_size": "", "quantization_level": card.Quantization,
	}
}

func capabilities(card cluster.Card) []string {
	if card.Kind.Diffusion() {
		return []string{"image"}
	}
	switch card.Kind {
	case cluster.EmbeddingModel:
		return []string{"embedding"}
	case cluster.Reranker:
		return []string{"rerank"}
	case cluster.SpeechModel:
		return []string{"transcription"}
	}
	all := []string{"completion", "tools"}
	if card.Thinks {
		all = append(all, "thinking")
	}
	if card.Kind == cluster.MultimodalModel {
		all = append(all, "vision")
	}
	return all
}
