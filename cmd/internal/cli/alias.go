package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"exo/cmd/internal/screen"
	"exo/core/cluster"
	"exo/http/overview"
)

func aliasCommand() *cobra.Command {
	var alias overview.Alias
	var systemFile string
	command := &cobra.Command{
		Use: "alias [NAME MODEL]", Short: "Give a model another name, with a system prompt and defaults", SuggestFor: []string{"create", "cp", "copy"},
		Long: "Give a model another name, with a system prompt and defaults.\n\n" +
			"Every node serves the name, in every API. A request's own values win. If MODEL is an alias, its defaults are copied.\n" +
			"With no arguments, it lists the aliases.",
		Example: `  exo alias gpt-4o MODEL
  exo alias reviewer MODEL --system-file review.txt --temperature 0.2 --max-tokens 500
  exo alias remove gpt-4o`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 0 && len(args) != 2 {
				return errors.New("alias needs a name and a model")
			}
			return nil
		},
		ValidArgsFunction: completeWith(2, clusterModels),
	}
	set := command.Flags()
	set.StringVar(&alias.System, "system", "", "use this `TEXT` as the system prompt of a chat that has none")
	set.StringVar(&systemFile, "system-file", "", "read that text from a `FILE`")
	set.StringArrayVar(&alias.Stop, "stop", nil, "end an answer at this `TEXT` (repeatable)")
	readNumbers := defineDefaults(set, &alias.Defaults)
	command.MarkFlagsMutuallyExclusive("system", "system-file")
	command.AddCommand(
		withCluster(&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the aliases", Args: cobra.NoArgs}, listAliases),
		withCluster(&cobra.Command{Use: "remove NAME...", Aliases: []string{"rm"}, Short: "Remove aliases, and leave their models", Args: oneOrMore("name")}, removeAliases),
	)
	return withCluster(command, func(ctx context.Context, c invocation, view overview.Cluster, args []string) (err error) {
		if len(args) == 0 {
			return listAliases(ctx, c, view, nil)
		}
		if readNumbers(); systemFile != "" {
			alias.System, err = readSystemPrompt(systemFile)
		}
		if _, unwritable := json.Marshal(alias); unwritable != nil {
			err = errors.New("a default must be a finite number")
		}
		if err = errors.Join(err, cluster.CheckAliasName(args[0])); err != nil {
			return usageError{err}
		}
		model, err := c.model(ctx, view, args[1])
		if err != nil {
			return err
		}
		alias.Name, alias.Model = args[0], model.Name()
		if alias, err = c.node.SetAlias(ctx, alias); err != nil {
			return err
		} else if c.json {
			return c.out.JSON(alias)
		}
		c.out.Line("%s is now %s", alias.Name, alias.Model)
		if held := summarize(view, cmp.Or(model.Base, alias.Model)); held.State == "" && !held.complete() && !strings.HasPrefix(string(alias.Model), "local/") {
			c.err.Line("No node has that model yet. To fetch it: exo pull %s", overview.ShellWord(string(alias.Model)))
		}
		return nil
	})
}

// defineDefaults adds a flag for each number. The function that it returns sets those that were given.
func defineDefaults(set *pflag.FlagSet, d *overview.Defaults) (read func()) {
	var readers []func()
	count := func(into **int, name, usage string) {
		readers = append(readers, ifGiven(set, name, set.Int(name, 0, usage), into))
	}
	number := func(into **float64, name, usage string) {
		readers = append(readers, ifGiven(set, name, set.Float64(name, 0, usage), into))
	}
	count(&d.ContextLength, "context", "allow a request `N` tokens, prompt and answer together")
	count(&d.MaxTokens, "max-tokens", "end an answer after `N` tokens")
	number(&d.Temperature, "temperature", "sample at this `HEAT`, from 0 to 2")
	number(&d.TopP, "top-p", "sample from the likeliest tokens that add up to probability `P`")
	count(&d.TopK, "top-k", "sample from the `N` likeliest tokens")
	number(&d.MinP, "min-p", "sample from the tokens with `P` times the likeliest one's probability")
	number(&d.RepetitionPenalty, "repetition-penalty", "divide the logits of recent tokens by this `FACTOR`")
	count(&d.RepetitionContextSize, "repetition-context-size", "count the last `N` tokens as recent")
	number(&d.PresencePenalty, "presence-penalty", "lower the logit of a token in the answer by this `AMOUNT`")
	number(&d.FrequencyPenalty, "frequency-penalty", "lower it by this `AMOUNT` for each time that it is there")
	return func() {
		for _, read := range readers {
			read()
		}
	}
}

func ifGiven[T any](set *pflag.FlagSet, name string, value *T, into **T) func() {
	return func() {
		if set.Changed(name) {
			*into = value
		}
	}
}

func readSystemPrompt(path string) (string, error) {
	text, err := readTextFile(path, cluster.MaxAliasBytes)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return text, err
}

// readTextFile gives the same text whatever the file's byte order mark and line endings.
func readTextFile(path string, limit int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), int64(2*limit+2)))
	switch text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)); {
	case err != nil:
		return "", err
	case len(text) > limit:
		return "", fmt.Errorf("%s has more than %d KiB", path, limit>>10)
	case !utf8.ValidString(text):
		return "", fmt.Errorf("%s is not text in UTF-8 or UTF-16", path)
	default:
		return text, nil
	}
}

func listAliases(ctx context.Context, c invocation, _ overview.Cluster, _ []string) error {
	aliases, err := c.node.Aliases(ctx)
	switch {
	case err != nil:
		return err
	case c.json:
		return c.out.JSON(aliases)
	case len(aliases) == 0:
		c.out.Line(`There are no aliases. "exo alias NAME MODEL" makes one.`)
		return nil
	}
	var rows []screen.Row
	for _, alias := range aliases {
		settings := numbersIn(alias.Defaults)
		if alias.System != "" {
			settings = slices.Insert(settings, 0, "a system prompt")
		}
		rows = append(rows, screen.Row{screen.Bold.Of(alias.Name), alias.Model, strings.Join(settings, ", ")})
	}
	c.out.Table(screen.Row{"ALIAS", "MODEL", "DEFAULTS"}, rows)
	return nil
}

// numbersIn lists the defaults that are set, but for the system prompt, under their names in the API.
func numbersIn(defaults overview.Defaults) (settings []string) {
	defaults.System = ""
	var fields map[string]json.RawMessage
	data, _ := json.Marshal(defaults) // It came from JSON.
	_ = json.Unmarshal(data, &fields)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if name == "stop" {
			fields[name] = fmt.Appendf(nil, "%q", defaults.Stop) // JSON would escape the brackets of a control token.
		}
		settings = append(settings, name+" "+string(fields[name]))
	}
	return settings
}

func removeAliases(ctx context.Context, c invocation, _ overview.Cluster, names []string) error {
	for _, name := range names {
		if err := c.node.RemoveAlias(ctx, name); err != nil {
			return err
		} else if !c.json {
			c.out.Line("removed the alias %s", name)
		}
	}
	if c.json {
		return c.out.JSON(names)
	}
	return nil
}
