package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"exo/cmd/internal/chat"
	"exo/cmd/internal/client"
	"exo/cmd/internal/screen"
	"exo/core"
	"exo/core/cluster"
	"exo/http/overview"
)

// These are the API's limits on a request body, and on a schema.
const maxPiped, maxSchema = 16 << 20, 256 << 10

func chatCommand() *cobra.Command {
	var session chat.Chat
	var temperature float64
	var think bool
	var images []string
	var format string
	var seed int64
	command := &cobra.Command{
		Use: "chat [MODEL] [PROMPT]", Short: "Talk to a model, downloading and loading it if need be", SuggestFor: []string{"ask", "talk"},
		Long: "Talk to a model, downloading and loading it if need be.\n\n" +
			"With no MODEL, it takes the one that is loaded. With a PROMPT, or text on standard input, it prints the answer and exits.\n" +
			"An image is attached if a message has its path, if it is on standard input, or with --image.",
		Example: `  exo chat HuggingFaceTB/SmolLM2-135M-Instruct
  exo chat "Why is the sky blue?"
  exo chat SmolVLM "Describe photo.jpg"
  git diff | exo chat MODEL "Write a commit message for this" > message.txt`,
		PreRunE: positive("max-tokens"), ValidArgsFunction: completeWith(1, knownModels),
	}
	set := command.Flags()
	set.StringVar(&session.System, "system", "", "use this `TEXT` as the system prompt")
	set.Float64Var(&temperature, "temperature", 0, "sample at this `HEAT`, from 0 to 2 (default: the model's)")
	set.IntVar(&session.Request.MaxTokens, "max-tokens", 0, "end each answer after `N` tokens")
	set.Int64Var(&seed, "seed", 0, "sample from this `SEED`, so that an answer can be repeated (default: a random one)")
	set.StringVar(&format, "format", "", "answer in this `FORMAT`: json, or a JSON Schema, as text or in a file")
	set.BoolVar(&think, "think", false, "have the model reason first; --think=false has it not (default: the model's way)")
	set.StringArrayVar(&images, "image", nil, "attach the image in this `FILE`, or at this URL, to the first message (repeatable)")
	set.BoolVar(&session.Stats, "stats", false, "show each answer's speed")
	return withCluster(command, func(ctx context.Context, c invocation, view overview.Cluster, args []string) (err error) {
		if set.Changed("temperature") {
			if session.Request.Temperature = &temperature; !(temperature >= 0 && temperature <= 2) {
				return usageError{fmt.Errorf("--temperature must be from 0 to 2, not %v", temperature)}
			}
		}
		if set.Changed("think") {
			session.Request.Thinking = &think
		}
		if set.Changed("seed") {
			if session.Request.Seed = &seed; seed < 0 {
				return usageError{fmt.Errorf("--seed must be at least 0, not %d", seed)}
			}
		}
		if session.Request.Schema, err = readFormat(format); err != nil {
			return usageError{fmt.Errorf("--format must be json, or a JSON Schema as text or in a file: %w", err)}
		}
		for _, name := range images {
			image, err := chat.OpenImage(name)
			if err != nil {
				return err
			}
			session.Images = append(session.Images, image)
		}
		var model client.Meaning
		if len(args) == 0 || strings.ContainsAny(args[0], " \t\n?") { // It is a prompt: no model name has these characters.
			model.ID, err = c.defaultModel(ctx, view, "exo chat")
		} else {
			model, err = c.node.Lookup(ctx, view, args[0])
			args = args[1:]
		}
		if err != nil {
			return err
		}
		session.Request.Model, session.Node, session.Out, session.Err = model.Name(), c.node, c.out, c.err
		return c.chat(ctx, view, &session, model.Runs(), strings.Join(args, " "))
	})
}

// readFormat returns the schema that --format stands for, if any.
func readFormat(format string) (schema json.RawMessage, err error) {
	switch {
	case format == "":
		return nil, nil
	case strings.EqualFold(format, "json"):
		format = `{"type": "object"}`
	case !strings.HasPrefix(strings.TrimSpace(format), "{"):
		if format, err = readTextFile(format, maxSchema); err != nil {
			return nil, err
		}
	}
	return json.RawMessage(format), json.Unmarshal([]byte(format), new(map[string]any))
}

func (c invocation) chat(ctx context.Context, view overview.Cluster, session *chat.Chat, model cluster.ModelID, words string) error {
	prompt := words
	terminal, _ := c.command.InOrStdin().(*os.File)
	if terminal == nil || !term.IsTerminal(int(terminal.Fd())) {
		piped, err := readPiped(c.command.InOrStdin(), session)
		if err != nil {
			return err
		}
		prompt, terminal = strings.Trim(words+"\n\n"+piped, "\r\n"), nil
	}
	once := strings.TrimSpace(prompt) != ""
	if !once && (terminal == nil || c.json) {
		return usageError{errors.New("there is nothing to ask: give a prompt, or text on standard input")}
	}
	if err := c.ensureLoaded(ctx, view, model); err != nil {
		return err
	}
	if !once {
		c.err.Line("%v", screen.Dim.Of(fmt.Sprintf("Chatting with %s. /help lists the commands.", session.Request.Model)))
		return session.Interact(ctx, terminal)
	}
	if c.json {
		session.Out = screen.New(io.Discard)
	}
	images, err := session.ImagesIn(ctx, words) // Piped text is untrusted, so paths in it attach nothing.
	if err != nil {
		return err
	}
	// The answer would go on if a signal ended the process at once.
	ctx, stop := interruptible(ctx)
	defer stop()
	signal.Ignore(syscall.SIGPIPE)
	answer, err := session.Send(ctx, prompt, images...)
	if err != nil || !c.json {
		return err
	}
	return c.out.JSON(map[string]any{
		"model": session.Request.Model, "content": answer.Content, "reasoning": answer.Reasoning, "finish_reason": answer.Finish, "stats": answer.Stats,
	})
}

// readPiped returns the text on standard input. If that is an image, it attaches it instead.
func readPiped(in io.Reader, session *chat.Chat) (string, error) {
	piped, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxPiped+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot read standard input: %w", err)
	case len(piped) > maxPiped:
		return "", errors.New("standard input has more than 16 MiB, which no request can hold")
	case utf8.Valid(piped):
		return string(piped), nil
	case !chat.IsImage(piped):
		return "", errors.New("standard input is not text in UTF-8 or UTF-16, nor a PNG, JPEG, WebP or GIF image")
	}
	image, err := chat.NewImage("standard input", piped)
	session.Images = append(session.Images, image)
	return "", err
}

// defaultModel returns the only loaded chat model, or if none is loaded, the only one on disk. Its error
// lists the others, each after the words of a command.
func (c invocation) defaultModel(ctx context.Context, view overview.Cluster, command string) (cluster.ModelID, error) {
	known, err := c.node.Models(ctx, false)
	if err != nil {
		return "", err
	}
	var loaded, onDisk []string
	for _, model := range known {
		if held := summarize(view, model.ID); !slices.Contains(model.Capabilities, "text") {
			continue
		} else if held.State != "" {
			loaded = append(loaded, string(model.ID))
		} else if held.complete() {
			onDisk = append(onDisk, string(model.ID))
		}
	}
	if loaded == nil {
		loaded = onDisk
	}
	switch len(loaded) {
	case 0:
		return "", errors.New(`the cluster has no model to chat with. "exo models --fits" lists some; for a small one, run: exo chat HuggingFaceTB/SmolLM2-135M-Instruct`)
	case 1:
		return cluster.ModelID(loaded[0]), nil
	}
	return "", usageError{errors.New("name one of the models:\n  " + command + " " + strings.Join(loaded, "\n  "+command+" "))}
}

// ensureLoaded loads a model on demand, as a request would, so that it is unloaded when idle.
func (c invocation) ensureLoaded(ctx context.Context, view overview.Cluster, model cluster.ModelID) error {
	switch held := summarize(view, model); {
	case held.State == core.Ready:
		return nil
	case held.State == core.Starting:
		return c.await(ctx, held.Instances[len(held.Instances)-1])
	case held.State == "" && !held.complete():
		// Check that it fits before spending hours on the download.
		if _, err := c.node.Placement(ctx, client.PlaceRequest{Model: model}); err != nil {
			return err
		}
		if err := c.pull(ctx, model); err != nil {
			return err
		}
	}
	loaded, meter := make(chan error, 1), c.err.Meter()
	defer meter.Clear()
	go func() { loaded <- c.node.LoadOnDemand(ctx, model) }()
	return c.node.Watch(ctx, func(view overview.Cluster) (bool, error) {
		if len(loaded) > 0 {
			return true, <-loaded
		}
		if found, err := client.Instances(view, string(model)); err == nil && found[0].State != core.Ready {
			meter.Show(found[0].Activity, found[0].Progress)
		}
		return false, nil
	})
}
