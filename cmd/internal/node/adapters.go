package node

import (
	"context"
	"fmt"
	"strings"

	"exo/core"
	"exo/core/cluster"
)

// BaseToPull returns the model that has to be downloaded before requests can name an adapter, if there is one.
func BaseToPull(view core.View, card cluster.Card) cluster.ModelID {
	if _, found := view.BaseOf(card); found || strings.HasPrefix(string(card.Base), cluster.LocalOwner+"/") {
		return ""
	}
	return card.Base
}

// BaseFailed explains why an adapter's base could not be downloaded.
func BaseFailed(adapter cluster.ModelID, err error) error {
	return fmt.Errorf("%s is on disk, but not its base model: %w", adapter, err)
}

// BaseCard downloads an adapter, and describes the model that it runs on.
func (n *Node) BaseCard(ctx context.Context, adapter cluster.Card) (cluster.Card, error) {
	if err := n.pullFiles(ctx, adapter, func(cluster.Download) {}); err != nil {
		return cluster.Card{}, err
	}
	if base, found := n.View().BaseOf(adapter); found {
		return n.Card(ctx, base.Model)
	} else if adapter.Base == "" {
		return cluster.Card{}, fmt.Errorf("%s is a LoRA adapter that names no base model: run a model, and ask for MODEL+%[1]s", adapter.Model)
	}
	return n.Card(ctx, adapter.Base)
}
