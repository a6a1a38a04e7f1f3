package world

import "exo/core/cluster"

// WholeModel returns the card of an embedding model, a reranker or a speech model.
func WholeModel(name string, kind cluster.Kind) cluster.Card {
	card := Model(name, GiB)
	card.Kind, card.KVWidth, card.Cuts, card.Dimensions = kind, 0, nil, nil
	return card
}
