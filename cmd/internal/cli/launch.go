package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"exo/cmd/internal/agents"
	"exo/cmd/internal/client"
	"exo/http/overview"
)

// assumedContext is for a model that states none.
const assumedContext = 32768

func launchCommand() *cobra.Command {
	var model, small string
	var tokens int
	command := &cobra.Command{
		Use: "launch AGENT [-- ARGUMENT...]", Short: "Start a coding agent on this cluster: " + strings.Join(agents.Names(), ", "),
		Long: "Start a coding agent on this cluster: " + strings.Join(agents.Names(), ", ") + ".\n\n" +
			"It loads the model, and gives the agent its address, key, models and context size by variables and flags, so no file changes.\n" +
			"The agent's telemetry and update checks are off. Arguments after -- go to the agent.",
		Example: `  exo launch claude
  exo launch codex --model qwen3-coder -- exec "Fix the failing test"
  exo launch opencode --model MODEL --small-model qwen3:0.6b`,
		ValidArgs: agents.Names(), PreRunE: positive("context"),
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || !slices.Contains(agents.Names(), args[0]) {
				return errors.New("launch needs one of " + strings.Join(agents.Names(), ", "))
			}
			return nil
		},
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w. The agent's own flags go after --", err)
	})
	command.Flags().StringVarP(&model, "model", "m", "", "use this `MODEL` or alias (default: the one that is loaded)")
	command.Flags().StringVar(&small, "small-model", "", "use this `MODEL` for titles and other small tasks (default: the same)")
	command.Flags().IntVar(&tokens, "context", 0, "have the agent compact its history to fit `N` tokens (default: what the model allows, and memory holds)")
	_ = command.RegisterFlagCompletionFunc("model", completeWith(anyNumber, knownModels))
	_ = command.RegisterFlagCompletionFunc("small-model", completeWith(anyNumber, knownModels))
	withCluster(command, func(ctx context.Context, c invocation, view overview.Cluster, args []string) error {
		agent := agents.All[args[0]]
		program, err := exec.LookPath(args[0])
		if err != nil {
			return fmt.Errorf("%s is not on the PATH. To install it: npm install --global %s", args[0], agent.Package)
		}
		if c.node.Local && strings.HasPrefix(c.node.URL, "https:") {
			return usageError{errors.New("this node serves HTTPS, and an agent checks its certificate: give --url with the name in that")}
		}
		// The agent runs commands with its key, so one that the user chose wins over the cluster's own.
		target := agents.Target{URL: c.node.URL, Key: cmp.Or(strings.TrimSpace(os.Getenv("EXO_API_KEY")), c.node.Key(), "unused")}
		if small != "" { // It comes first, since its memory is not there for the other's context.
			if target.Small, err = c.agentModel(ctx, view, small, 0); err != nil {
				return err
			}
		}
		if target.Main, err = c.agentModel(ctx, view, model, tokens); err != nil {
			return err
		}
		target.Small = cmp.Or(target.Small, target.Main)
		if target.Main.Context < agent.LeastContext {
			c.err.Line("exo: %s needs a context of about %d tokens, and %s has %d", args[0], agent.LeastContext, target.Main.Name, target.Main.Context)
		}
		flags, environment := agent.Launch(target, os.Environ())
		return syscall.Exec(program, slices.Concat(args[:1], flags, args[1:]), environment)
	})
	_ = command.Flags().MarkHidden("json") // The output is the agent's.
	return command
}

// agentModel loads a model, so that the agent's first request does not wait for a download.
func (c invocation) agentModel(ctx context.Context, view overview.Cluster, name string, tokens int) (_ agents.Model, err error) {
	var model client.Meaning
	if name == "" {
		model.ID, err = c.defaultModel(ctx, view, "exo launch "+c.command.Flags().Arg(0)+" --model")
	} else {
		model, err = c.model(ctx, view, name)
	}
	if err == nil {
		err = c.ensureLoaded(ctx, view, model.Runs())
	}
	if err != nil {
		return agents.Model{}, err
	}
	d, err := c.node.Describe(ctx, model.Name())
	limit := cmp.Or(d.ContextLimit, assumedContext)
	switch {
	case err != nil:
	case !slices.Contains(d.Capabilities, "text"):
		err = fmt.Errorf("%s does not generate text", d.Model)
	case tokens > d.ContextLimit && d.ContextLimit > 0:
		err = usageError{fmt.Errorf("--context is %d, but %s allows %d tokens", tokens, model.Name(), limit)}
	}
	return agents.Model{
		Name: string(model.Name()), Context: cmp.Or(tokens, min(limit, cmp.Or(d.ContextInMemory, limit))), MaxTokens: *cmp.Or(d.MaxTokens, new(0)),
		Vision: slices.Contains(d.Capabilities, "vision"), Thinks: slices.Contains(d.Capabilities, "thinking"),
	}, err
}
