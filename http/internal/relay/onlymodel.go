package relay

import (
	"slices"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
)

// ModelOrOnly is for the routes of servers that have one model, whose clients may name none. It then returns
// the only text model that is loaded, or else the only one on disk.
func (r *Relay) ModelOrOnly(name string) (string, error) {
	if name != "" {
		return name, nil
	}
	view := r.Node.View()
	var loaded, stored []cluster.ModelID
	for _, spec := range view.State.Specs() {
		if spec.Card.Kind.Generative() {
			loaded = append(loaded, spec.Card.Model)
		}
	}
	for _, local := range view.Models() {
		if local.Card.Kind.Generative() {
			stored = append(stored, local.Card.Model)
		}
	}
	if len(loaded) == 0 {
		loaded = stored
	}
	slices.Sort(loaded)
	if loaded = slices.Compact(loaded); len(loaded) != 1 {
		return "", jsonio.Invalid("model", "is required, unless exactly one text model is loaded")
	}
	return string(loaded[0]), nil
}
