package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"exo/cmd/internal/client"
	"exo/cmd/internal/screen"
	"exo/http/overview"
)

// Most tokenizers make one token of each word of the filler.
const filler = "the river runs past the old mill and down to the sea where boats wait for the morning tide"

// A bench measures each layout of a model in turn.
type bench struct {
	invocation
	request                    client.PlaceRequest
	promptTokens, tokens, runs int
}

// A measurement has the medians of a layout's runs.
type measurement struct {
	plannedLayout
	LoadSeconds  float64 `json:"load_seconds"`
	PromptTokens int     `json:"prompt_tokens"`
	Prefill      float64 `json:"prefill_tokens_per_second"`
	Decode       float64 `json:"decode_tokens_per_second"`
	Watts        float64 `json:"watts"`
	Error        string  `json:"error"`
}

func benchCommand() *cobra.Command {
	var flags placeFlags
	var b bench
	command := &cobra.Command{
		Use: "bench MODEL", Short: "Measure each way to place a model on this cluster", Args: exactlyOne("model"), SuggestFor: []string{"benchmark"},
		Long: "Measure each way to place a model on this cluster.\n\n" +
			"It loads each layout that \"exo plan\" shows, times it and unloads it, also when it is interrupted. Files that it downloads stay.",
		Example: "  exo bench SmolLM2-135M-Instruct\n  exo bench MODEL --prompt-tokens 2048 --runs 5 --json",
		PreRunE: positive("context", "prompt-tokens", "tokens", "runs"), ValidArgsFunction: completeWith(1, knownModels),
	}
	command.Flags().IntVar(&b.promptTokens, "prompt-tokens", 256, "prefill a prompt of about `N` tokens")
	command.Flags().IntVar(&b.tokens, "tokens", 64, "generate `N` tokens")
	command.Flags().IntVar(&b.runs, "runs", 3, "take the median of `N` runs, after one to warm up")
	flags.define(command)
	return withCluster(command, func(ctx context.Context, c invocation, view overview.Cluster, args []string) (err error) {
		if b.tokens < 2 || b.promptTokens > 1<<20 {
			return usageError{errors.New("--tokens must be at least 2, since the first comes with the prompt, and --prompt-tokens at most 1048576")}
		}
		if flags.context > 0 && flags.context <= b.promptTokens+b.tokens {
			return usageError{fmt.Errorf("--context must be more than the %d of --prompt-tokens and --tokens together", b.promptTokens+b.tokens)}
		}
		b.invocation = c
		if b.request, err = flags.request(ctx, c, view, args[0]); err != nil {
			return err
		}
		return b.run(ctx, view)
	})
}

func (b bench) run(ctx context.Context, view overview.Cluster) error {
	loaded, _ := client.Instances(view, string(b.request.Model))
	if slices.ContainsFunc(loaded, func(i overview.Instance) bool { return !i.OnDemand || b.inUse(ctx, i) }) {
		return fmt.Errorf("%s is loaded, and would take the requests that are meant for each layout. First run: exo unload %s",
			b.request.Model, overview.ShellWord(string(b.request.Model)))
	}
	if err := b.unload(ctx, loaded); err != nil { // These were loaded on demand, so the next request reloads them.
		return err
	}
	p, err := b.plan(ctx, b.request)
	if err != nil {
		return err
	} else if len(p.Layouts) == 0 {
		return errors.New(cmp.Or(p.Reason, string(p.Model)+" cannot be placed on this cluster"))
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	results, failed := []measurement{}, error(nil)
	for n, layout := range p.Layouts {
		m := measurement{plannedLayout: layout}
		err := b.measure(ctx, &m, fmt.Sprintf("[%d/%d] %s: ", n+1, len(p.Layouts), layout.Split))
		if cleanupErr := b.cleanUp(ctx, layout.layout); cleanupErr != nil {
			return errors.Join(err, cleanupErr)
		} else if ctx.Err() != nil {
			failed = context.Canceled
			break
		} else if err != nil {
			m.Error, failed = err.Error(), errors.Join(failed, fmt.Errorf("%s: %w", layout.Split, err))
		}
		results = append(results, m)
	}
	if b.json {
		return errors.Join(failed, b.out.JSON(map[string]any{"model": p.Model, "tokens": b.tokens, "runs": b.runs, "layouts": results}))
	}
	b.show(results)
	return failed
}

func (b bench) measure(ctx context.Context, m *measurement, title string) error {
	meter, began := b.err.Meter(), time.Now()
	defer meter.Clear()
	// The call is not cancellable, or it could take effect after cleanUp.
	err := client.Retry(ctx, http.StatusBadRequest, func() error { return b.node.Create(context.WithoutCancel(ctx), b.request, m.layout) })
	if err != nil {
		return err
	}
	ready, err := b.node.AwaitReady(ctx, m.layout.ID, func(i overview.Instance) { meter.Show(title+i.Activity, i.Progress) })
	if err != nil {
		return err
	}
	m.LoadSeconds = time.Since(began).Seconds()
	words := strings.Fields(filler)
	prompt := strings.Join(slices.Repeat(words, b.promptTokens/len(words)+1)[:b.promptTokens], " ")
	chatRequest := client.ChatRequest{Model: b.request.Model, MaxTokens: b.tokens, Temperature: new(0.0), Messages: []client.Message{{Role: "user", Content: prompt}}}
	var prefill, decode, watts []float64
	for run := range b.runs + 1 {
		meter.Show(title+"measuring", new(float64(run)/float64(b.runs+1)))
		result, err := b.node.Bench(ctx, chatRequest)
		if err != nil {
			return err
		} else if run > 0 {
			prefill, decode, watts = append(prefill, result.PrefillSpeed), append(decode, result.DecodeSpeed), append(watts, result.Power.Watts)
		}
		m.PromptTokens = result.PromptTokens
	}
	// If recovery moved the instance, the measurements belong to another layout.
	view, err := b.node.Cluster(ctx)
	if err != nil {
		return err
	}
	if now, _ := client.Instances(view, string(b.request.Model)); len(now) != 1 || now[0].Split() != m.Split || ready.Split() != m.Split {
		return errors.New(`the model was placed anew while it was measured; "exo status" says why`)
	}
	m.Prefill, m.Decode, m.Watts = median(prefill), median(decode), median(watts)
	return nil
}

func (b bench) cleanUp(ctx context.Context, layout overview.Instance) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := b.unload(ctx, []overview.Instance{layout}); err != nil {
		return fmt.Errorf(`%w. Run "exo unload %s" to remove what was being measured`, err, layout.ID)
	}
	return nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (b bench) show(results []measurement) {
	results = slices.DeleteFunc(results, func(m measurement) bool { return m.Error != "" })
	if len(results) == 0 {
		return
	}
	header := screen.Row{"LAYOUT", "LOAD", "PREFILL", "DECODE", "PREDICTED"}
	powered := slices.ContainsFunc(results, func(m measurement) bool { return m.Watts > 0 })
	if powered {
		header = append(header, "POWER")
	}
	var rows []screen.Row
	best := results[0]
	for _, m := range results {
		predicted := speed(m.Predicted)
		if m.Predicted > 0 && m.Decode > 0 {
			predicted += fmt.Sprintf(" (%+.0f%%)", (m.Predicted/m.Decode-1)*100)
		}
		row := screen.Row{m.Split, overview.Duration(seconds(m.LoadSeconds)), speed(m.Prefill), screen.Bold.Of(speed(m.Decode)), predicted}
		if powered && m.Watts > 0 && m.Decode > 0 {
			row = append(row, fmt.Sprintf("%.0f W, %.2f J/token", m.Watts, m.Watts/m.Decode))
		}
		if rows = append(rows, row); m.Decode > best.Decode {
			best = m
		}
	}
	b.out.Table(header, rows)
	b.out.Line("\n%v", screen.Dim.Of(fmt.Sprintf("%d tokens in and %d out; the median of %s.", best.PromptTokens, b.tokens, overview.Count(b.runs, "run"))))
	switch {
	case best.Chosen:
		b.out.Line(`Fastest: %s, which is what "exo load" takes.`, best.Split)
	case best.flags() == "":
		b.out.Line("Fastest: %s.", best.Split)
	default:
		b.out.Line("Fastest: %s. To use it:\n  exo load %s %s", best.Split, overview.ShellWord(string(b.request.Model)), best.flags())
	}
}
