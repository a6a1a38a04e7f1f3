package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"exo/cmd/internal/client"
	"exo/cmd/internal/node"
	"exo/cmd/internal/settings"
	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
	"exo/storage/models"
)

// placeFlags are the flags that narrow a placement.
type placeFlags struct {
	nodes, context, kvBits int
	tensor, pipeline, rdma bool
	draft                  string
	required               []string
}

// define adds the flags that load, plan and bench share.
func (f *placeFlags) define(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.required, "node", nil, "give the node of this `NAME` a part (repeatable)")
	command.Flags().IntVar(&f.context, "context", 0, "allow requests `N` tokens, and keep memory for as many (default: the model's own limit, with memory kept for 4096)")
	command.Flags().Var((*settings.KVBits)(&f.kvBits), "kv-bits", "hold the KV cache in `N` bits: 4, 8 or 16 (default 16)")
	_ = command.RegisterFlagCompletionFunc("node", completeWith(anyNumber, nodeNames))
}

func (f *placeFlags) request(ctx context.Context, c invocation, view overview.Cluster, model string) (request client.PlaceRequest, err error) {
	request.MinNodes, request.Context, request.KVBits = f.nodes, f.context, f.kvBits
	if f.tensor {
		request.Sharding = client.Tensor
	} else if f.pipeline {
		request.Sharding = client.Pipeline
	}
	if f.rdma {
		request.Transport = client.RDMA
	}
	if request.Required, err = nodesNamed(view, f.required); err != nil {
		return request, err
	}
	var main, draft client.Meaning
	if main, err = c.model(ctx, view, model); err == nil && f.draft != "" {
		draft, err = c.model(ctx, view, f.draft)
	}
	request.Model, request.Draft = main.ID, draft.ID
	return request, err
}

// model resolves a name. A path is linked into this computer's models, where its node finds it.
func (c invocation) model(ctx context.Context, view overview.Cluster, name string) (client.Meaning, error) {
	if !models.IsPath(name) {
		return c.node.Lookup(ctx, view, name)
	}
	id, err := c.link(ctx, name)
	return client.Meaning{ID: id}, err
}

func (c invocation) link(ctx context.Context, path string) (cluster.ModelID, error) {
	if c.node != nil && !c.node.Local {
		return "", fmt.Errorf("%s is a path, which only this computer's node can serve: drop --url and EXO_URL", path)
	}
	view, _ := c.cluster(ctx) // With no node, the settings say where the models are.
	return c.store(view).Link(path)
}

// store opens this computer's models where its node keeps them, which a flag of the node may have chosen.
func (c invocation) store(view overview.Cluster) *models.Store {
	s := c.settings
	if c.node != nil && c.node.Local {
		s.DefaultModelsDir = cmp.Or(view.ModelsDir(), s.DefaultModelsDir)
	}
	return node.OpenModels(s, nil)
}

// linked returns the id under which a path is served. Any other name stays as it is.
func (c invocation) linked(view overview.Cluster, name string) (string, error) {
	if !models.IsPath(name) {
		return name, nil
	}
	id, err := c.store(view).Linked(name)
	return string(id), err
}

func loadCommand() *cobra.Command {
	var flags placeFlags
	var replace, noWait bool
	command := &cobra.Command{
		Use: "load MODEL", Short: "Serve a model until it is unloaded, downloading it if need be", Args: exactlyOne("model"),
		Long: "Serve a model until it is unloaded, downloading it if need be.\n\n" +
			"Placement takes the fastest layout that the flags allow. An instance that meets them already is kept,\n" +
			"and one with another --context or --kv-bits is replaced.",
		Example: `  exo load HuggingFaceTB/SmolLM2-135M-Instruct
  exo load SmolLM2-135M-Instruct --nodes 2             split it, even if it fits one node
  exo load MODEL --tensor --node studio --node mini`,
		PreRunE: positive("nodes", "context"), ValidArgsFunction: completeWith(1, knownModels),
	}
	set := command.Flags()
	set.IntVarP(&flags.nodes, "nodes", "n", 0, "split it over at least `N` nodes")
	set.BoolVar(&flags.pipeline, "pipeline", false, "give each node some of the layers")
	set.BoolVar(&flags.tensor, "tensor", false, "give each node a part of every layer")
	set.BoolVar(&flags.rdma, "rdma", false, "join the nodes by RDMA over Thunderbolt")
	flags.define(command)
	set.StringVar(&flags.draft, "draft", "", "propose draft tokens with this smaller `MODEL`")
	set.BoolVar(&replace, "replace", false, "first unload the model's instances that do not meet the flags")
	set.BoolVar(&noWait, "no-wait", false, "return once it is placed")
	command.MarkFlagsMutuallyExclusive("tensor", "pipeline")
	_ = command.RegisterFlagCompletionFunc("draft", completeWith(anyNumber, knownModels))
	return withCluster(command, func(ctx context.Context, c invocation, view overview.Cluster, args []string) error {
		request, err := flags.request(ctx, c, view, args[0])
		if err != nil {
			return err
		}
		id, err := c.load(ctx, view, request, replace)
		if err != nil {
			return err
		}
		if !noWait {
			if err := c.await(ctx, id); err != nil {
				return err
			}
		}
		return c.showLoaded(ctx, id)
	})
}

func (c invocation) load(ctx context.Context, view overview.Cluster, request client.PlaceRequest, replace bool) (id cluster.InstanceID, err error) {
	if len(view.Nodes) < request.MinNodes {
		return "", fmt.Errorf(`--nodes is %d, but the cluster has %s. "exo invite" adds another computer; if a member is missing, "exo doctor" says why`,
			request.MinNodes, overview.Count(len(view.Nodes), "node"))
	}
	var matching, resized, toUnload []overview.Instance
	others := 0
	for _, i := range view.Instances {
		switch {
		case i.Model != request.Model:
		case request.MetBy(i):
			matching = append(matching, i)
		case request.DiffersOnlyInCache(i) && !replace:
			resized = append(resized, i)
		// Left running, it would take a share of the requests, though it is idle and on demand or has
		// another cache.
		case replace || (i.OnDemand && !c.inUse(ctx, i)) || !request.CacheMetBy(i):
			toUnload = append(toUnload, i)
		default:
			others++
		}
	}
	// The master can swap one instance for the new one, and does so only if that fits. It may pick any of
	// the model's, so there must be no others.
	if len(matching) == 0 && others == 0 && len(resized) > 0 {
		matching, resized = resized[:1], resized[1:]
	}
	toUnload = append(toUnload, resized...)
	if (request.Context > 0 || request.KVBits > 0) && len(toUnload) > 0 {
		if _, err := c.node.Placement(ctx, request); client.HasStatus(err, http.StatusUnprocessableEntity) {
			return "", err // The model cannot have this cache, so fail before unloading anything.
		}
	}
	for _, i := range toUnload {
		if err := c.unloadOne(ctx, i.ID); err != nil {
			return "", err
		}
		c.err.Line("unloaded instance %s (%s)", shortID(view, i.ID), i.Split())
	}
	if i := slices.IndexFunc(matching, func(i overview.Instance) bool { return request.MetBy(i) && !i.OnDemand && i.State != core.Parked }); i >= 0 {
		return matching[i].ID, nil
	}
	if request.Reuse = len(matching) > 0 && others == 0; len(toUnload) == 0 {
		return c.node.Place(ctx, request)
	}
	err = client.Retry(ctx, http.StatusBadRequest, func() error {
		id, err = c.node.Place(ctx, request)
		return err
	})
	return id, err
}

// await shows an instance's progress until it is ready. Interrupting the command does not stop the load.
func (c invocation) await(ctx context.Context, id cluster.InstanceID) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	meter := c.err.Meter()
	_, err := c.node.AwaitReady(ctx, id, func(i overview.Instance) { meter.Show(i.Activity, i.Progress) })
	if meter.Clear(); err != nil && ctx.Err() != nil {
		c.err.Line("It goes on loading. To stop it: exo unload %s", overview.ShellWord(string(id)))
		return context.Canceled
	}
	return err
}

func (c invocation) showLoaded(ctx context.Context, id cluster.InstanceID) error {
	view, err := c.node.Cluster(ctx)
	if err != nil {
		return err
	}
	loaded := overview.Instance{ID: id, State: core.Starting, Shards: []overview.Shard{}} // With --no-wait, the view may lag.
	if found, err := client.Instances(view, string(id)); err == nil {
		loaded = found[0]
	}
	if c.json {
		return c.out.JSON(loaded)
	}
	showInstance(c.out, view, loaded)
	for _, i := range view.Instances {
		if i.Model == loaded.Model && i.ID != id {
			c.err.Line("\nAnother instance (%s) shares its requests. To end that one: exo unload %s", i.Split(), overview.ShellWord(shortID(view, i.ID)))
		}
	}
	if c.err.Interactive() && loaded.State == core.Ready {
		c.err.Line("\nTry it with \"exo chat %s\", or at %s", overview.ShellWord(overview.ShortName(loaded.Model)), c.node.URL)
	}
	return nil
}
