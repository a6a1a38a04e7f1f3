package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"exo/cmd/internal/node"
	"exo/core/cluster"
	"exo/http/overview"
	"exo/native/engine"
	"exo/native/hardware"
	"exo/storage/models"
)

func quantizeCommand() *cobra.Command {
	var bits, group int
	command := &cobra.Command{
		Use: "quantize MODEL", Short: "Make a smaller, faster copy of a model on this computer", SuggestFor: []string{"convert", "quantise"},
		Long: "Make a smaller, faster copy of a model on this computer, downloading the original if need be.\n\n" +
			"The copy is called local/NAME-4bit, or so for other bits. The original stays.",
		Example: "  exo quantize HuggingFaceTB/SmolLM2-1.7B-Instruct --bits 4\n  exo quantize ./my-model --bits 8",
		Args:    cobra.MatchAll(exactlyOne("model"), modelsOrFolders), ValidArgsFunction: completeWith(1, knownModels),
		PreRunE: func(*cobra.Command, []string) error {
			if !slices.Contains([]int{2, 3, 4, 5, 6, 8}, bits) {
				return errors.New("--bits must be 2, 3, 4, 5, 6 or 8")
			} else if !slices.Contains([]int{32, 64, 128}, group) {
				return errors.New("--group-size must be 32, 64 or 128")
			}
			return nil
		},
	}
	command.Flags().IntVar(&bits, "bits", 4, "keep `N` bits of each weight")
	command.Flags().IntVar(&group, "group-size", 64, "give each `N` weights a scale of their own")
	return withClient(command, func(ctx context.Context, c invocation, names []string) error {
		if c.node != nil && !c.node.Local {
			return usageError{errors.New("a model is quantized on this computer: drop --url and EXO_URL")}
		}
		ctx, stop := interruptible(ctx) // So that half a copy is removed.
		defer stop()
		copied, err := c.quantize(ctx, names[0], bits, group)
		if err != nil {
			return err
		}
		if c.json {
			return c.out.JSON(map[string]any{"model": copied.Card.Model, "bytes": copied.Card.Bytes, "dir": copied.Dir})
		}
		c.out.Line("%s is on disk, with %s of weights. To try it: exo chat %[1]s", copied.Card.Model, overview.Size(copied.Card.Bytes))
		return nil
	})
}

func (c invocation) quantize(ctx context.Context, name string, bits, group int) (cluster.LocalModel, error) {
	view, _ := c.cluster(ctx) // With no node, the settings say where the models are.
	store := c.store(view)
	original, err := c.original(ctx, store, view, name)
	if err != nil {
		return cluster.LocalModel{}, err
	}
	id := cluster.QuantizedName(original.Card.Model, bits)
	e := engine.New(engine.Config{Dir: c.settings.Engine, Backend: hardware.Backend(), Log: slog.New(slog.NewTextHandler(c.command.ErrOrStderr(), onlyMessages))})
	// The embedding, the norms and the scales add a few bits.
	copied, err := store.Create(id, original.Card.Bytes*int64(bits+2)/16, func(dir string) error {
		c.err.Line("quantizing %s to %d bits", original.Card.Model, bits)
		return e.Quantize(ctx, original, dir, bits, group)
	})
	if err == nil && c.node != nil {
		err = c.pull(ctx, id) // The node then lists it at once.
	}
	return copied, err
}

var onlyMessages = &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
		return slog.Attr{}
	}
	return a
}}

// original returns a whole, verified copy on this computer of a model that can be quantized.
func (c invocation) original(ctx context.Context, store *models.Store, view overview.Cluster, name string) (local cluster.LocalModel, _ error) {
	model, err := c.wholeName(ctx, name)
	if err != nil {
		return local, err
	}
	if c.node == nil {
		model = node.Resolve(diskView(store), string(model))
	} else if meaning, err := c.node.Resolve(ctx, string(model)); err == nil {
		model = meaning.ID
	}
	card, err := store.Card(ctx, model)
	if err != nil && c.node != nil { // Another member may have it.
		if err = c.pullTo(ctx, []cluster.NodeID{view.Self}, model); err == nil {
			card, err = store.Card(ctx, model)
		}
	}
	if err != nil {
		return local, err
	}
	if err := engine.CheckQuantizable(card); err != nil {
		return local, err
	}
	meter := &downloadMeter{Meter: c.err.Meter(), model: model, terminal: c.err.Terminal}
	defer meter.Clear()
	if err := store.Verify(ctx, model); err != nil && ctx.Err() == nil {
		c.err.Line("%v", err) // The fetch repairs it, or says why it cannot.
	}
	if local, err = store.Fetch(ctx, card, func(d cluster.Download) { meter.show(d.Done, d.Total) }); err != nil {
		return local, fmt.Errorf("cannot fetch %s: %w", model, err)
	}
	return local, nil
}
