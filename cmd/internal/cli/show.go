package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"exo/cmd/internal/screen"
	"exo/http/overview"
)

func showCommand() *cobra.Command {
	var system, template bool
	command := &cobra.Command{
		Use: "show MODEL", Short: "Describe a model or an alias, with its defaults and where it is", Args: exactlyOne("model"), SuggestFor: []string{"describe", "inspect"},
		Example: "  exo show SmolLM2-135M-Instruct\n  exo show gpt-4o --template", ValidArgsFunction: completeWith(1, knownModels),
	}
	command.Flags().BoolVar(&system, "system", false, "print only the system prompt")
	command.Flags().BoolVar(&template, "template", false, "print only the chat template")
	command.MarkFlagsMutuallyExclusive("system", "template")
	return withCluster(command, func(ctx context.Context, c invocation, view overview.Cluster, args []string) error {
		model, err := c.model(ctx, view, args[0])
		if err != nil {
			return err
		}
		switch d, err := c.node.Describe(ctx, model.Name()); {
		case err != nil:
			return err
		case c.json:
			return c.out.JSON(d)
		case template && d.Template == "":
			return fmt.Errorf("no node has a chat template of %s", d.Model)
		case template:
			fmt.Fprintln(c.out, screen.Clean(d.Template))
		case system:
			fmt.Fprintln(c.out, screen.Clean(d.System))
		default:
			showDescription(c.out, view, d)
		}
		return nil
	})
}

func showDescription(out *screen.Screen, view overview.Cluster, d overview.Description) {
	var holders []string
	for _, held := range view.Copies {
		if held.Model == d.Model {
			holders = append(holders, fmt.Sprintf("%s (%s)", view.Name(held.Node), held.State))
		}
	}
	context := ""
	if d.ContextLimit > 0 {
		context = overview.Count(d.ContextLimit, "token")
	}
	if d.ContextInMemory > 0 && d.ContextInMemory < d.ContextLimit {
		context += fmt.Sprintf(", of which memory now holds about %d", d.ContextInMemory)
	}
	out.Table(nil, slices.DeleteFunc([]screen.Row{
		{"alias", d.Name},
		{"model", string(d.Model)},
		{"adapter of", string(d.Base)},
		{"architecture", strings.TrimPrefix(d.Family+", "+overview.Count(d.Layers, "layer"), ", ")},
		{"weights", strings.Join(strings.Fields(d.Format+" "+d.Quantization), ", ") + ", " + overview.Size(d.Bytes)},
		{"context", context},
		{"capabilities", strings.Join(d.Capabilities, ", ")},
		{"defaults", strings.Join(numbersIn(d.Defaults), ", ")},
		{"files on", strings.Join(holders, ", ")},
	}, func(row screen.Row) bool { return row[1] == "" }))
	if d.System != "" {
		out.Line("\n%v", screen.Dim.Of("System prompt"))
		fmt.Fprintln(out, screen.Clean(d.System))
	}
	for _, i := range view.Instances {
		if i.Model == cmp.Or(d.Base, d.Model) {
			out.Line("")
			showInstance(out, view, i)
		}
	}
}
