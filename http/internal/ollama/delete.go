package ollama

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
)

// releaseWait is how long the runners of an unloaded model may take to let go of its files.
const releaseWait = 10 * time.Second

// A NodeCommandFunc has a node act on its copy of a model, and waits for the result.
type NodeCommandFunc = func(context.Context, cluster.NodeID, cluster.NodeCommand) error

// remove removes an alias, or else deletes a model's files from every member.
func (api api) remove(_ http.ResponseWriter, r *http.Request, body nameRequest) error {
	ctx, view := r.Context(), api.relay.Node.View()
	names := relay.NamesIn(view, api.relay.Catalog)
	if names.Alias(body.name()) != nil {
		return relay.SetAlias(ctx, api.relay.Node, body.name(), nil)
	}
	model, err := names.Resolve(body.name())
	if err != nil {
		return err
	}
	// Otherwise a repeated call would go on to delete the next version, or the next quantization.
	if next := without(view, model).Resolve(api.relay.Catalog, body.name()); next != model && names.Has(next) && !strings.EqualFold(body.name(), string(model)) {
		return jsonio.Invalid("model", "%q could be %s or %s: give the id", body.name(), model, next)
	}
	var holders []cluster.NodeID
	kept := names.NotFound(body.name())
	for _, member := range view.Members() {
		local, complete := member.Status.Inventory.Model(model)
		if _, partial := member.Status.Inventory.PartialModel(model); local.ReadOnly {
			kept = &cluster.StatusError{Code: cluster.Conflict, Reason: fmt.Sprintf("%s is in %s, which is read-only to exo", model, local.Dir)}
		} else if complete || partial {
			holders = append(holders, member.Node)
		}
	}
	if len(holders) == 0 {
		return kept
	}
	for instance, spec := range view.State.Specs() {
		if spec.Card.Model == model && instance.OnDemand == nil {
			return &cluster.StatusError{Code: cluster.Conflict, Reason: fmt.Sprintf(`%s is loaded: first run "exo unload %[1]s"`, model)}
		}
	}
	_, err = api.relay.Node.Submit(ctx, cluster.Command{ID: cluster.CommandID(uuid.NewString()), Unload: model})
	if err != nil && jsonio.AsProblem(err).Status != http.StatusInsufficientStorage { // Deleting is the cure for that.
		return err
	}
	var failed error
	for _, node := range holders {
		failed = cmp.Or(failed, api.deleteFiles(ctx, node, model))
	}
	return failed
}

// without returns the view as it will be once a model's files have gone.
func without(view core.View, model cluster.ModelID) core.View {
	view.Nodes = slices.Clone(view.Nodes)
	for i := range view.Nodes {
		inventory := &view.Nodes[i].Status.Inventory
		inventory.Models = slices.DeleteFunc(slices.Clone(inventory.Models), func(local cluster.LocalModel) bool { return local.Card.Model == model })
	}
	return view
}

func (api api) deleteFiles(ctx context.Context, node cluster.NodeID, model cluster.ModelID) error {
	for deadline := time.Now().Add(releaseWait); ; time.Sleep(releaseWait / 20) {
		err := api.nodeCommand(ctx, node, cluster.NodeCommand{ID: cluster.CommandID(uuid.NewString()), Action: cluster.DeleteFiles, Card: cluster.Card{Model: model}})
		if err == nil || jsonio.AsProblem(err).Status != http.StatusConflict || time.Now().After(deadline) {
			return err
		}
	}
}
