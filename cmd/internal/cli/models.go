package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"exo/cmd/internal/client"
	"exo/cmd/internal/node"
	"exo/cmd/internal/screen"
	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
)

func modelsCommand() *cobra.Command {
	var all, fits, hub bool
	command := &cobra.Command{
		Use: "models [WORD...]", Aliases: []string{"ls", "list"}, Short: "List the cluster's models, or search the catalogue or the hub",
		SuggestFor: []string{"search"}, ValidArgsFunction: cobra.NoFileCompletions,
		Example: `  exo models               those on disk or loaded
  exo models --fits qwen   the catalogue's that have the word, and fit this cluster
  exo models --hub gemma   the most downloaded on Hugging Face
  exo models --hub gguf    only those for llama.cpp`,
	}
	command.Flags().BoolVarP(&all, "all", "a", false, "list the catalogue, with what fits")
	command.Flags().BoolVar(&fits, "fits", false, "list only the catalogue's models that fit")
	command.Flags().BoolVar(&hub, "hub", false, "search Hugging Face")
	command.MarkFlagsMutuallyExclusive("hub", "all")
	command.MarkFlagsMutuallyExclusive("hub", "fits")
	return withClient(command, func(ctx context.Context, c invocation, words []string) error {
		switch {
		case c.node == nil && (all || fits || hub):
			return c.noNode()
		case hub:
			return c.searchHub(ctx, strings.Join(words, " "))
		case all || fits:
			return c.listCatalogue(ctx, words, fits)
		}
		view, err := c.clusterOrDisk(ctx)
		if err != nil {
			return err
		}
		return c.listClusterModels(ctx, view, words)
	})
}

// clusterOrDisk returns the overview, or if no node runs, one made from this computer's model files.
func (c invocation) clusterOrDisk(ctx context.Context) (overview.Cluster, error) {
	if c.node != nil {
		return c.node.Cluster(ctx)
	}
	view, inventory := overview.Cluster{Nodes: []overview.Node{{Name: "this computer"}}}, node.OpenModels(c.settings, nil).Scan()
	for _, m := range inventory.Models {
		view.Copies = append(view.Copies, overview.Copy{
			Model: m.Card.Model, State: overview.Complete, Bytes: m.Bytes, TotalBytes: m.Bytes, ReadOnly: m.ReadOnly, Directory: m.Dir, Files: []overview.File{},
		})
	}
	for _, p := range inventory.Partial {
		if !inventory.Holds(p.Card.Model) {
			view.Copies = append(view.Copies, overview.Copy{
				Model: p.Card.Model, State: overview.Partial, Bytes: p.Bytes, TotalBytes: p.Total, Directory: p.Dir, Files: []overview.File{},
			})
		}
	}
	return view, nil
}

func hasAll(text string, words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(strings.ToLower(text), strings.ToLower(word)) })
}

type modelSummary struct {
	ID    cluster.ModelID `json:"id"`
	Bytes int64           `json:"bytes"`
	// State is empty if it has no instance.
	State     core.Condition       `json:"state"`
	Instances []cluster.InstanceID `json:"instances"`
	Copies    []overview.Copy      `json:"copies"`
	Aliases   []string             `json:"aliases"`
}

func summarize(view overview.Cluster, id cluster.ModelID) modelSummary {
	m := modelSummary{ID: id, Instances: []cluster.InstanceID{}, Copies: []overview.Copy{}}
	for _, held := range view.Copies {
		if held.Model == id {
			m.Copies, m.Bytes = append(m.Copies, held), max(m.Bytes, held.TotalBytes)
		}
	}
	for _, i := range view.Instances {
		if i.Model != id {
			continue
		}
		if m.Instances = append(m.Instances, i.ID); m.State != core.Ready {
			m.State = i.State
		}
	}
	return m
}

func (m modelSummary) complete() bool {
	return slices.ContainsFunc(m.Copies, func(held overview.Copy) bool { return held.State == overview.Complete })
}

func (m modelSummary) size() string {
	if m.Bytes == 0 {
		return "-"
	}
	return overview.Size(m.Bytes)
}

func (m modelSummary) locations(view overview.Cluster) string {
	var places []string
	for _, held := range m.Copies {
		place := view.Name(held.Node)
		if held.State != overview.Complete {
			place += fmt.Sprintf(" (%s, %s)", held.State, overview.Size(held.Bytes))
		} else if held.ReadOnly {
			place += " (read-only)"
		}
		places = append(places, place)
	}
	slices.Sort(places)
	return strings.Join(places, ", ")
}

func (c invocation) listClusterModels(ctx context.Context, view overview.Cluster, words []string) (err error) {
	models, header := []modelSummary{}, screen.Row{"MODEL", "SIZE", "LOADED", "ON DISK"}
	var aliases map[cluster.ModelID][]string
	if c.node != nil {
		if aliases, err = c.node.AliasesByModel(ctx); err != nil {
			return err
		} else if len(aliases) > 0 {
			header = append(header, "ALIASES")
		}
	}
	var rows []screen.Row
	for _, id := range client.ModelIDs(view) {
		if m := summarize(view, id); hasAll(fmt.Sprint(id, aliases[id]), words) {
			m.Aliases = append([]string{}, aliases[id]...)
			models = append(models, m)
			rows = append(rows, screen.Row{id, m.size(), stateStyles[m.State].Of(cmp.Or(m.State, "-")), m.locations(view), strings.Join(m.Aliases, ", ")})
		}
	}
	return c.list(models, header, rows,
		`No such model is on disk or loaded. "exo models --fits" lists those that this cluster could run.`)
}

// list prints JSON or a table, or a hint if there are no rows.
func (c invocation) list(value any, header screen.Row, rows []screen.Row, ifEmpty string) error {
	switch {
	case c.json:
		return c.out.JSON(value)
	case len(rows) == 0:
		c.err.Line("%s", ifEmpty)
	default:
		c.out.Table(header, rows)
	}
	return nil
}

var verdicts = map[overview.Verdict]screen.Text{
	overview.Fits: screen.Green.Of("yes"), overview.FitsIfFreed: screen.Yellow.Of("if freed"), overview.DoesNotFit: screen.Dim.Of("no"),
}

func (c invocation) listCatalogue(ctx context.Context, words []string, onlyFitting bool) error {
	models, err := c.node.Models(ctx, true)
	if err != nil {
		return err
	}
	models = slices.DeleteFunc(models, func(m client.Model) bool {
		return (onlyFitting && m.Fit.Verdict == overview.DoesNotFit) || !hasAll(fmt.Sprint(m.ID, " ", m.GGUF, " ", m.Format, " ", m.Family, " ", m.Quantization, m.Capabilities), words)
	})
	slices.SortStableFunc(models, func(a, b client.Model) int { return cmp.Compare(a.Megabytes, b.Megabytes) })
	var rows []screen.Row
	for _, m := range models {
		rows = append(rows, screen.Row{m.ID, overview.Size(m.Megabytes << 20), verdicts[m.Fit.Verdict], speed(m.Fit.Speed), cmp.Or(m.GGUF, "-")})
	}
	return c.list(models, screen.Row{"MODEL", "SIZE", "FITS", "PREDICTED", "AS GGUF"}, rows, `The catalogue has no such model. --hub searches Hugging Face.`)
}

func (c invocation) searchHub(ctx context.Context, query string) error {
	found, err := c.node.Search(ctx, query)
	if err != nil {
		return err
	}
	var rows []screen.Row
	for _, m := range found {
		rows = append(rows, screen.Row{m.ID, m.Downloads, m.Likes, m.Format})
	}
	return c.list(found, screen.Row{"MODEL", "DOWNLOADS", "LIKES", "FORMAT"}, rows, "The hub has no model with that in its name.")
}
