package world

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/inference"
	"exo/core/input"
)

// An Ending is how a stream ended.
type Ending string

// The endings. The zero value is a stream that goes on.
const (
	Finished  Ending = "finished"
	Refused   Ending = "refused"
	Cancelled Ending = "cancelled"
	Orphaned  Ending = "orphaned" // The node that the client was connected to went down.
)

// A Chat is what a client asks for.
type Chat struct {
	Model cluster.Card
	// Prompt and Answer are lengths in tokens. Prompt is 20 if left out.
	Prompt, Answer int
	// Turns are the conversation so far.
	Turns []string
	// A Task that generates nothing needs no Answer.
	Task      inference.Task
	KeepAlive *time.Duration
	// CacheSalt stands for the caller's API key.
	CacheSalt string
	// Caller and Group say whose share of the runner it takes.
	Caller, Group string
	// Image is shown with the prompt, unless it is empty. ImageFrom is its message's role, if not "user".
	Image, ImageFrom string
	// ImageRequest asks for images in place of text. Answer is then their number, partial ones included.
	ImageRequest *inference.ImageRequest
	// Adapter is applied to the model, if it is set.
	Adapter *inference.Adapter
	// Audio asks for its transcript. Each token of the Answer then stands for a window.
	Audio []byte
	// Echo has the prompt come back with the first token, at [echoBytes] a token.
	Echo bool
	// PromptID is the same for the choices of one prompt.
	PromptID string
	// Poison kills every runner that reads the prompt.
	Poison bool
	// Background makes it a stored response, which [Node.Read] finds. The stream is the accepting node's view.
	Background *input.Background
	// Then is called when the stream has ended.
	Then func(*Stream)
}

// A Stream is one client's request. It checks each piece of the answer as it arrives.
type Stream struct {
	Chat
	Ending Ending
	Err    cluster.StatusError
	Tokens int
	// Steps is the number of denoising steps reported so far.
	Steps int
	// LongestPause is the longest wait for a token, the first included.
	LongestPause time.Duration

	id      inference.RequestID
	process *process
	context context
	lastAt  time.Duration
	began   time.Duration

	origin context
	// shown is the longest log of a background response that any reader has seen.
	shown []cluster.ResponseEntry
}

// Chat starts a request through a node that is up.
func (n *Node) Chat(chat Chat) *Stream {
	w, p := n.world, n.process
	s := &Stream{Chat: chat, id: w.newRequestID(), process: p, lastAt: w.now, began: w.now}
	text, seed := "hello", w.random.Uint64()
	if chat.Poison {
		text = poison
	}
	if chat.Prompt == 0 {
		chat.Prompt = 20
	}
	if chat.ImageRequest != nil {
		chat.Task = inference.GenerateImages
	}
	var transcription *inference.Transcription
	if chat.Audio != nil {
		chat.Task, transcription = inference.Transcribe, &inference.Transcription{Audio: chat.Audio}
	}
	s.context = newContext(s.id, seed)
	s.origin = s.context
	messages := prompt(text, chat.Prompt, chat.Turns)
	if chat.Image != "" {
		messages = append(messages, inference.ChatMessage{Role: cmp.Or(chat.ImageFrom, "user"), Images: []inference.Image{{Data: []byte(chat.Image)}}})
	}
	w.streams = append(w.streams, s)
	p.after(0, func(p *process) {
		p.requests[s.id] = s
		p.step(input.Generate{
			Request: s.id, Model: chat.Model.Model, KeepAlive: chat.KeepAlive, Background: chat.Background, PromptID: chat.PromptID,
			Prompt: inference.Prompt{
				Messages: messages, MaxTokens: chat.Answer, Seed: seed, Task: chat.Task, ImageRequest: chat.ImageRequest, Transcription: transcription,
				CacheSalt: chat.CacheSalt, Caller: chat.Caller, Group: chat.Group, Adapter: chat.Adapter, Echo: chat.Echo,
			},
		})
	})
	return s
}

func (w *World) newRequestID() inference.RequestID {
	w.requests++
	return inference.RequestID(fmt.Sprintf("r%d", w.requests))
}

// Cancel has the client leave.
func (s *Stream) Cancel() {
	s.process.after(0, func(p *process) {
		if s.Ending == "" {
			s.end(Cancelled)
			p.step(input.Cancel{Request: s.id})
		}
	})
}

// ID returns the request's id.
func (s *Stream) ID() inference.RequestID { return s.id }

// OpenStreams returns the streams that have not ended.
func (w *World) OpenStreams() []*Stream { return slices.Clone(w.streams) }

// Silence returns how long the stream has gone without a token.
func (s *Stream) Silence() time.Duration { return s.process.world.now - s.lastAt }

func (s *Stream) String() string { return fmt.Sprintf("request %s through %s", s.id, s.process.Name) }

func (p *process) stream(id inference.RequestID) *Stream {
	s := p.requests[id]
	if s == nil {
		p.world.broken("node %s went on with request %s after its end", p.Name, id)
	}
	return s
}

func (p *process) deliver(output inference.Output) {
	w, s := p.world, p.stream(output.Request)
	if s.ImageRequest != nil {
		s.takeImage(output)
		return
	}
	for _, token := range output.Tokens {
		if !s.context.allows(token) {
			w.broken("%s got a token that does not continue its first %d", s, s.Tokens)
		}
		s.context = s.context.then(token)
		s.Tokens++
		s.LongestPause, s.lastAt = max(s.LongestPause, s.Silence()), w.now
	}
	if finish := output.Finish; finish != nil && finish.Reason == inference.Errored && s.Adapter != nil {
		s.Err = cluster.StatusError{Code: cluster.Unavailable, Reason: finish.Error}
		s.end(Refused)
	} else if finish != nil {
		s.LongestPause = max(s.LongestPause, s.Silence())
		if s.Tokens != s.Answer || finish.CompletionTokens != s.Answer {
			w.broken("%s ended after %d tokens, with %d counted, of %d", s, s.Tokens, finish.CompletionTokens, s.Answer)
		}
		s.end(Finished)
	}
}

func (p *process) refuse(e effect.Refuse) {
	s := p.stream(e.Request)
	s.Err = e.Err
	p.world.tell(p.Name, "request %s is refused: %s", s.id, e.Err.Reason)
	s.end(Refused)
}

func (s *Stream) end(how Ending) {
	w := s.process.world
	s.Ending = how
	delete(s.process.requests, s.id)
	w.streams = slices.DeleteFunc(w.streams, func(other *Stream) bool { return other == s })
	if s.Then != nil {
		w.After(0, func() { s.Then(s) })
	}
}

// Receive lets time pass until each stream has so many tokens.
func (w *World) Receive(tokens int, streams ...*Stream) {
	w.t.Helper()
	w.RunUntil("the streams flow", func() bool {
		return !slices.ContainsFunc(streams, func(s *Stream) bool { return s.Tokens < tokens })
	})
}

// Await lets time pass until each stream has ended.
func (w *World) Await(streams ...*Stream) time.Duration {
	w.t.Helper()
	return w.RunUntil("the streams end", func() bool {
		return !slices.ContainsFunc(streams, func(s *Stream) bool { return s.Ending == "" })
	})
}

// WantWhole lets the streams end, and checks that each got its whole answer with no gap above longestPause.
func (w *World) WantWhole(longestPause time.Duration, streams ...*Stream) {
	w.t.Helper()
	w.Await(streams...)
	for _, s := range streams {
		if s.Ending != Finished {
			w.t.Fatalf("%s was %s after %d tokens: %s", s, s.Ending, s.Tokens, s.Err.Reason)
		}
		if s.LongestPause > longestPause {
			w.t.Fatalf("%s paused for %s, more than %s", s, s.LongestPause, longestPause)
		}
	}
}
