// Package chat holds a conversation with a model, in a terminal or through pipes.
package chat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"

	"exo/cmd/internal/client"
	"exo/cmd/internal/screen"
)

// A Chat is a conversation. It is kept in memory only.
type Chat struct {
	Node *client.Client
	// Question has the model, the sampling and the turns so far.
	Question client.Question
	System   string
	// Images go with the next message.
	Images []Image
	// Stats has each answer followed by its speed.
	Stats bool
	// Out gets the answers and nothing else.
	Out, Err *screen.Screen
}

// Say shows the answer to a message as it comes. The turn is kept if any of it came.
func (c *Chat) Say(ctx context.Context, text string, images ...Image) (client.Answer, error) {
	message := client.Message{Role: "user", Content: text}
	for _, image := range slices.Concat(c.Images, images) {
		if !slices.Contains(message.Images, image.URL) {
			message.Images = append(message.Images, image.URL)
			c.remark("Attached %s.", image.Label)
		}
	}
	c.Images = nil
	turns := append(slices.Clone(c.Question.Messages), message)
	question := c.Question
	if question.Messages = turns; c.System != "" {
		question.Messages = slices.Insert(slices.Clone(turns), 0, client.Message{Role: "system", Content: c.System})
	}
	p := printer{Chat: c, meter: c.Err.Meter(), reasoning: c.Err.Flow(screen.Dim), answer: c.Out.Flow(screen.Plain)}
	answer, err := c.Node.Ask(ctx, question, p.reading, p.piece)
	p.end()
	if err == nil || answer.Content != "" {
		c.Question.Messages = slices.Concat(turns, []client.Message{answer.Message})
	}
	if answer.Finish == "length" {
		c.Err.Line("%v", screen.Dim.Of("(The answer ended at the limit on tokens.)"))
	}
	if s := answer.Stats; c.Stats && err == nil {
		c.Err.Line("%v", screen.Dim.Of(fmt.Sprintf(
			"read %d tokens at %.1f a second, wrote %d at %.1f a second", s.PromptTokens, s.PrefillSpeed, s.Tokens, s.DecodeSpeed)))
	}
	return answer, err
}

// A printer shows one answer.
type printer struct {
	*Chat
	meter             *screen.Meter
	reasoning, answer *screen.Flow
	// These say that a line of reasoning, or of the answer, is open.
	thinking, answering bool
}

func (p *printer) reading(done, total int) {
	if p.Err.Terminal && !p.thinking && !p.answering {
		p.meter.Show("reading the prompt", new(float64(done)/float64(total)))
	}
}

func (p *printer) piece(piece client.Message) {
	p.meter.Clear()
	if piece.Reasoning != "" && p.Err.Watched() {
		if !p.thinking {
			p.reasoning.Add("Thinking: ")
		}
		p.thinking = true
		p.reasoning.Add(piece.Reasoning)
	}
	if piece.Content == "" {
		return
	}
	if p.thinking {
		p.thinking = false
		p.Err.Line("\n")
	}
	if p.answering = !strings.HasSuffix(piece.Content, "\n"); p.Out.Watched() {
		p.answer.Add(piece.Content)
	} else {
		fmt.Fprint(p.Out, piece.Content) // A file or a program gets the answer exactly.
	}
}

func (p *printer) end() {
	if p.meter.Clear(); p.thinking {
		p.Err.Line("")
	}
	if p.answering {
		p.Out.Line("")
	}
}

const help = `  /system TEXT   set the system prompt; alone, show it; "/system off" drops it
  /clear         forget the conversation
  /stats         show each answer's speed, or stop showing it
  /bye           leave, as Ctrl-D does
  """            begin and end a message of several lines; a paste needs none
  a file's path  in a message, attaches that image; so does dropping it here
  Ctrl-C         stop the answer, or clear the line
  Up, Down       earlier messages`

// Converse reads messages from a terminal until the user leaves.
func (c *Chat) Converse(ctx context.Context, terminal *os.File) error {
	editor := newEditor(terminal, c.Err)
	return c.converse(ctx, func() (string, error) { return editor.readFrom(int(terminal.Fd())) })
}

func (c *Chat) converse(ctx context.Context, read func() (string, error)) error {
	for {
		text, err := read()
		switch verb, rest, _ := strings.Cut(strings.TrimSpace(text), " "); {
		case errors.Is(err, errInterrupted):
			c.Err.Line("%v", screen.Dim.Of("Ctrl-D or /bye leaves."))
		case errors.Is(err, io.EOF) || verb == "/bye" || verb == "/exit" || verb == "/quit":
			return nil
		case err != nil:
			return err
		case verb == "":
		case strings.HasPrefix(verb, "/") && !strings.ContainsAny(verb[1:], "/*.\n"): // Not a path or a comment.
			c.obey(verb, strings.TrimSpace(rest))
		default:
			c.answer(ctx, text)
		}
	}
}

func (c *Chat) answer(ctx context.Context, text string) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	images, err := c.ImagesNamed(ctx, text)
	if err == nil {
		_, err = c.Say(ctx, text, images...)
	}
	if err != nil && ctx.Err() == nil {
		c.Err.Line("%v %v", screen.Red.Of("error:"), err)
	}
	c.Err.Line("")
}

func (c *Chat) obey(verb, rest string) {
	switch {
	case verb == "/help" || verb == "/?":
		c.Err.Line(help)
	case verb == "/clear":
		c.Question.Messages = nil
		c.Err.Line("The conversation is forgotten.")
	case verb == "/stats":
		c.Stats = !c.Stats
		c.Err.Line("Speeds are %s.", map[bool]string{true: "shown", false: "hidden"}[c.Stats])
	case verb != "/system":
		c.Err.Line("There is no command %s; /help lists them.", verb)
	case rest == "off" || (rest == "" && c.System == ""):
		c.System = ""
		c.Err.Line("There is no system prompt.")
	case rest == "":
		c.Err.Flow(screen.Plain).Add(c.System + "\n")
	default:
		c.System = rest
		c.Err.Line("The system prompt is set.")
	}
}
