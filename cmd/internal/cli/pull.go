package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"exo/cmd/internal/client"
	"exo/cmd/internal/node"
	"exo/cmd/internal/screen"
	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
	"exo/storage/catalog"
	"exo/storage/models"
)

// statusLag is how long a node may go without reporting a download that it has accepted.
const statusLag = 15 * time.Second

func pullCommand() *cobra.Command {
	var nodes []string
	command := &cobra.Command{
		Use: "pull MODEL...", Short: "Download Hugging Face models, which then load when a request names them",
		Long: "Download Hugging Face models, which then load when a request names them.\n\n" +
			"Files that the nodes have already are checked against their hashes, and damaged ones are fetched again.",
		Example:    "  exo pull HuggingFaceTB/SmolLM2-135M-Instruct\n  exo pull unsloth/Qwen3-0.6B-GGUF:Q4_K_M",
		SuggestFor: []string{"download", "get", "fetch"},
		Args:       cobra.MatchAll(oneOrMore("model"), modelsOrFolders), ValidArgsFunction: completeWith(anyNumber, knownModels),
	}
	command.Flags().StringArrayVar(&nodes, "node", nil, "put a whole copy on the node of this `NAME` (repeatable; default: a node that suits the model)")
	_ = command.RegisterFlagCompletionFunc("node", completeWith(anyNumber, nodeNames))
	return withClient(command, func(ctx context.Context, c invocation, names []string) error {
		if len(nodes) == 0 {
			return pullAll(ctx, c, names, c.pull)
		}
		view, err := c.cluster(ctx)
		if err != nil {
			return err
		}
		ids, err := nodesNamed(view, nodes)
		if err != nil {
			return err
		}
		return pullAll(ctx, c, names, func(ctx context.Context, model cluster.ModelID) error { return c.pullTo(ctx, ids, model) })
	})
}

// pullTo downloads a model to each node in turn, so that the later ones copy it from the first.
func (c invocation) pullTo(ctx context.Context, nodes []cluster.NodeID, name cluster.ModelID) error {
	meaning, err := c.node.Resolve(ctx, string(name))
	if err != nil {
		return err
	}
	model := meaning.ID
	for _, node := range nodes {
		if err := c.node.StartDownload(ctx, node, model); err != nil {
			return err
		}
		meter, seenAt := &downloadMeter{Meter: c.err.Meter(), model: model, terminal: c.err.Terminal}, time.Now()
		err = c.node.Watch(ctx, func(view overview.Cluster) (bool, error) {
			held, _ := view.Copy(node, cluster.ResolveName(string(model), client.ModelIDs(view))) // The hub may have settled a tag.
			switch {
			case held.State == overview.Downloading:
				seenAt = time.Now()
				meter.show(held.Bytes, held.TotalBytes)
			case held.State != overview.Complete && time.Since(seenAt) > statusLag:
				return false, fmt.Errorf("%s has not got %s: %s", view.Name(node), model, cmp.Or(held.Error, "its download was cancelled, or it has left"))
			}
			return held.State == overview.Complete, nil
		})
		if meter.Clear(); err != nil {
			return err
		}
	}
	return nil
}

// wholeName completes the name of a known model that lacks its owner, and gives a folder or a file its id.
func (c invocation) wholeName(ctx context.Context, name string) (cluster.ModelID, error) {
	if models.IsPath(name) {
		return c.link(ctx, name)
	} else if strings.Contains(name, "/") {
		return cluster.ModelID(name), nil
	}
	if c.node != nil {
		if meaning, _ := c.node.Resolve(ctx, name); meaning.Alias != "" || strings.Contains(string(meaning.ID), "/") {
			return cluster.ModelID(name), nil
		}
	}
	view, _ := c.clusterOrDisk(ctx) // After an error, the pull itself reports it.
	if model, err := client.MatchModel(name, client.ModelIDs(view)); model != "" || err != nil {
		return model, err
	}
	var listed []cluster.ModelID
	for _, entry := range catalog.BuiltIn() {
		listed = append(listed, entry.Key())
	}
	model, err := client.MatchModel(name, listed)
	return cmp.Or(model, cluster.ModelID(name)), err
}

// pullAll continues after a failure, since it may be running unattended.
func pullAll(ctx context.Context, c invocation, names []string, pull func(context.Context, cluster.ModelID) error) (err error) {
	type outcome struct {
		Model string `json:"model"`
		Error string `json:"error"`
	}
	var outcomes []outcome
	var failed []string
	for _, model := range names {
		o := outcome{Model: model}
		var whole cluster.ModelID
		if whole, err = c.wholeName(ctx, model); err == nil {
			err = pull(ctx, whole)
		}
		if err == nil && models.IsPath(model) {
			o.Model = string(whole)
		}
		if err != nil {
			o.Error, failed = err.Error(), append(failed, model)
		}
		if outcomes = append(outcomes, o); err != nil && len(names) > 1 {
			c.err.Line("exo: %v", err)
		} else if err == nil && !c.json {
			c.out.Line("%s is on disk", o.Model)
		}
	}
	if len(failed) > 0 && len(names) > 1 {
		err = errors.New("could not pull " + strings.Join(failed, ", "))
	} else if err != nil {
		err = errors.New(err.Error()) // Drop the error's type, so that a failed pull always exits with status 1.
	}
	if c.json {
		return errors.Join(err, c.out.JSON(outcomes))
	}
	return err
}

// pull prefers the running node, whose cluster may have the model or be fetching it.
func (c invocation) pull(ctx context.Context, model cluster.ModelID) error {
	meter := &downloadMeter{Meter: c.err.Meter(), model: model, terminal: c.err.Terminal}
	defer meter.Clear()
	if meter.terminal {
		meter.Show("checking "+string(model), nil)
	}
	if c.node != nil {
		return c.node.Pull(ctx, model, meter.show)
	}
	store := node.OpenModels(c.settings, nil)
	verify := func(model cluster.ModelID) {
		if err := store.Verify(ctx, model); err != nil && ctx.Err() == nil {
			meter.Clear()
			c.err.Line("%v", err) // The fetch repairs it, or says why it cannot.
		}
	}
	view := diskView(store)
	model = node.Resolve(view, string(model))
	verify(model)
	card, err := node.LoadableCard(cluster.State{}, model, func() (cluster.Card, error) { return store.Card(ctx, model) })
	if err == nil {
		_, err = store.FetchIf(ctx, card, func(d cluster.Download) { meter.show(d.Done, d.Total) }, node.Preflight(ctx, c.settings, card))
	}
	if err != nil {
		return err
	}
	if tower := store.WithTower(ctx, card).Tower; tower != nil {
		verify(tower.Model)
		_, err = store.Fetch(ctx, *tower, nil)
	}
	if base := node.BaseToPull(view, card); base != "" {
		if card, err = store.Card(ctx, base); err == nil {
			_, err = store.Fetch(ctx, card, func(d cluster.Download) { meter.show(d.Done, d.Total) })
		}
		if err != nil {
			return node.BaseFailed(model, err)
		}
	}
	return err
}

// diskView is a cluster that has only this computer's models.
func diskView(store *models.Store) core.View {
	return core.View{Nodes: []core.NodeView{{Status: cluster.NodeStatus{Inventory: store.Scan()}}}}
}

type downloadMeter struct {
	*screen.Meter
	model    cluster.ModelID
	terminal bool
	// The speed is averaged from the first report, which may include the bytes of an earlier download.
	first   int64
	firstAt time.Time
}

func (m *downloadMeter) show(done, total int64) {
	if total == 0 {
		return
	}
	if m.firstAt.IsZero() {
		m.first, m.firstAt = done, time.Now()
	}
	download := cluster.Download{Done: done, Total: total}
	if took := time.Since(m.firstAt); took >= time.Second {
		download.BytesPerSecond = int64(float64(done-m.first) / took.Seconds())
	}
	text := "downloading " + string(m.model) + ": " + downloadText(download)
	if m.terminal { // The line may be truncated, so the numbers come first.
		text = downloadText(download) + "  " + string(m.model)
	}
	m.Show(text, new(float64(done)/float64(total)))
}
