package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"exo/cmd/internal/console"
	"exo/cmd/internal/host"
	"exo/cmd/internal/settings"
	"exo/cmd/internal/trust"
	"exo/core/wire"
)

// A puller downloads one model.
type puller func(ctx context.Context, model wire.ModelID, progress func(done, total int64)) error

func pullCommand() *cobra.Command {
	return &cobra.Command{
		Use: "pull MODEL...", Short: "Download Hugging Face models, which then load when a request names them",
		Example: "  exo pull HuggingFaceTB/SmolLM2-135M-Instruct",
		Args:    cobra.MatchAll(cobra.MinimumNArgs(1), modelIDs), RunE: withSettings(pullAll),
	}
}

// pullAll goes on after a failure: it may have been left to run overnight.
func pullAll(command *cobra.Command, s settings.Settings, models []string) error {
	pull, err := choosePuller(s)
	if err != nil {
		return err
	}
	var failed []string
	for _, model := range models {
		meter := &meter{model: model}
		err := pull(command.Context(), wire.ModelID(model), meter.show)
		meter.clear()
		switch {
		case err == nil:
			fmt.Fprintln(command.OutOrStdout(), model+" is on disk")
		case len(models) == 1:
			return err
		default:
			command.PrintErrf("exo: %v\n", err)
			failed = append(failed, model)
		}
	}
	if len(failed) > 0 {
		return errors.New("could not pull " + strings.Join(failed, ", "))
	}
	return nil
}

// choosePuller prefers the running node, whose cluster may have the model or be fetching it.
func choosePuller(s settings.Settings) (puller, error) {
	url, err := runningNode(s.AddressFile)
	if err != nil || url == "" {
		return intoDirectory(s), err
	}
	key, err := trust.LoadKey(s.ClusterKey)
	return throughNode(url, key.API()), err
}

func intoDirectory(s settings.Settings) puller {
	store := host.OpenModels(s, nil)
	return func(ctx context.Context, model wire.ModelID, progress func(done, total int64)) error {
		card, err := host.LoadableCard(wire.State{}, model, func() (wire.Card, error) { return store.Card(ctx, model) })
		if err == nil {
			_, err = store.Fetch(ctx, card, func(d wire.Download) { progress(d.Done, d.Total) })
		}
		return err
	}
}

func throughNode(url, apiKey string) puller {
	client := &http.Client{Transport: &http.Transport{}} // With no proxy, which would be shown the key.
	return func(ctx context.Context, model wire.ModelID, progress func(done, total int64)) error {
		body, _ := json.Marshal(map[string]any{"model": model})
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/api/pull", bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("X-Api-Key", apiKey)
		reply, err := client.Do(request)
		if err != nil {
			return fmt.Errorf("cannot reach the running node: %w", err)
		}
		defer reply.Body.Close()
		if reply.StatusCode == http.StatusUnauthorized {
			return fmt.Errorf("the running node was started with another cluster key: restart it, or set %s to that one", trust.KeyVariable)
		}
		for lines := json.NewDecoder(reply.Body); ; {
			var line struct {
				Status, Error    string
				Completed, Total int64
			}
			switch err := lines.Decode(&line); {
			case err != nil:
				return fmt.Errorf("the node's answer (%s) broke off: %w", reply.Status, err)
			case line.Error != "":
				return errors.New(line.Error)
			case line.Status == "success":
				return nil
			}
			progress(line.Completed, line.Total)
		}
	}
}

// A meter shows a download on standard error: as a bar on a terminal, and elsewhere as a line now and then.
type meter struct {
	model string
	// The speed is the average since the first figures, which may count an earlier download's bytes.
	first            int64
	firstAt, shownAt time.Time
}

func (m *meter) show(done, total int64) {
	if total == 0 {
		return
	}
	if m.firstAt.IsZero() {
		m.first, m.firstAt = done, time.Now()
	}
	download := wire.Download{Done: done, Total: total}
	if took := time.Since(m.firstAt); took >= time.Second {
		download.BytesPerSecond = int64(float64(done-m.first) / took.Seconds())
	}
	if console.IsTerminal() {
		fmt.Fprint(os.Stderr, console.ClearLine+console.Fit(bar(done, total)+" "+figures(download)+"  "+m.model))
	} else if time.Since(m.shownAt) >= reportInterval {
		m.shownAt = time.Now()
		fmt.Fprintf(os.Stderr, "downloading %s: %s\n", m.model, figures(download))
	}
}

func (m *meter) clear() {
	if console.IsTerminal() {
		fmt.Fprint(os.Stderr, console.ClearLine)
	}
}
