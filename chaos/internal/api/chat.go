package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

const chatPath = "/v1/chat/completions"

// A Chat is a request for a completion. It is greedy unless it says otherwise, so that answers can be compared.
type Chat struct {
	Model       string    `json:"model"`
	Messages    []Message `json:"messages"`
	MaxTokens   int       `json:"max_tokens"`
	Stop        string    `json:"stop,omitempty"`
	Temperature float64   `json:"temperature"`
	TopP        float64   `json:"top_p,omitempty"`
	// Choices is only for [Client.Begin], since an Answer holds one.
	Choices int `json:"n,omitempty"`
	// Tools, ToolChoice and ResponseFormat are JSON, as OpenAI has them.
	Tools          json.RawMessage `json:"tools,omitempty"`
	ToolChoice     json.RawMessage `json:"tool_choice,omitempty"`
	ResponseFormat json.RawMessage `json:"response_format,omitempty"`
	// NoLogprobs spares the server their cost. The answer then has no Tokens.
	NoLogprobs bool `json:"-"`
}

// A Message is one turn of a chat.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
	// Image is the URL of one that comes before the content.
	Image string `json:"-"`
}

// MarshalJSON writes the content as parts if there is an image.
func (m Message) MarshalJSON() ([]byte, error) {
	var content any = m.Content
	if m.Image != "" {
		content = []map[string]any{{"type": "image_url", "image_url": map[string]string{"url": m.Image}}, {"type": "text", "text": m.Content}}
	}
	return json.Marshal(map[string]any{"role": m.Role, "content": content})
}

func (c Chat) body(stream bool) []byte {
	var options map[string]bool
	if stream && c.NoLogprobs {
		options = map[string]bool{"include_usage": true} // Nothing else would count the tokens.
	}
	return encode(struct {
		Chat
		Stream        bool            `json:"stream"`
		StreamOptions map[string]bool `json:"stream_options,omitempty"`
		Logprobs      bool            `json:"logprobs"`
	}{Chat: c, Stream: stream, StreamOptions: options, Logprobs: !c.NoLogprobs})
}

// An Answer is a completion, whether or not it was streamed.
type Answer struct {
	Text   string
	Calls  []Call
	Tokens []Token
	Finish string
	Usage  Usage
	// CachedTokens is how much of the prompt came from the prefix cache.
	CachedTokens int
	// Arrivals has a time for each piece of text, and Ended is when the finish_reason came.
	Arrivals []time.Time
	Ended    time.Time
}

// A Call is a tool's name and arguments.
type Call struct{ Name, Arguments string }

// A Token is one step of an answer.
type Token struct {
	Text    string `json:"token"`
	Logprob float64
}

// Usage is the node's count of a request's tokens.
type Usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
}

// Differs says how an answer departs from another in text, calls, tokens, ending or usage, or returns nil.
func (a Answer) Differs(want Answer) error {
	sameToken := func(a, b Token) bool { return a.Text == b.Text }
	if a.Text == want.Text && slices.Equal(a.Calls, want.Calls) && slices.EqualFunc(a.Tokens, want.Tokens, sameToken) && a.Finish == want.Finish && a.Usage == want.Usage {
		return nil
	}
	return fmt.Errorf("the answers differ\n got %v\nwant %v", a, want)
}

func (a Answer) String() string {
	return fmt.Sprintf("%q %v (%d tokens, finish %q, usage %+v)", a.Text, a.Calls, len(a.Tokens), a.Finish, a.Usage)
}

// completion is a whole reply, or one chunk of a stream.
type completion struct {
	ID    string
	Error *struct{ Message string }
	Usage *struct {
		Usage
		Details struct {
			CachedTokens int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	}
	Choices []struct {
		Message, Delta struct {
			Content string
			Calls   []struct{ Function Call } `json:"tool_calls"`
		}
		Logprobs     struct{ Content []Token }
		FinishReason string `json:"finish_reason"`
	}
}

func (a *Answer) add(c completion) error {
	if c.Error != nil {
		return errors.New(c.Error.Message)
	}
	for _, choice := range c.Choices {
		if a.Finish != "" {
			return errors.New("the answer goes on after its finish_reason")
		}
		if text := choice.Message.Content + choice.Delta.Content; text != "" {
			a.Text, a.Arrivals = a.Text+text, append(a.Arrivals, time.Now())
		}
		for _, call := range append(choice.Message.Calls, choice.Delta.Calls...) {
			if last := len(a.Calls) - 1; call.Function.Name == "" && last >= 0 {
				a.Calls = append(slices.Clone(a.Calls[:last]), Call{a.Calls[last].Name, a.Calls[last].Arguments + call.Function.Arguments})
			} else {
				a.Calls = append(a.Calls, call.Function)
			}
		}
		if choice.FinishReason != "" {
			a.Finish, a.Ended = choice.FinishReason, time.Now()
		}
		a.Tokens = append(a.Tokens, choice.Logprobs.Content...)
	}
	if c.Usage != nil {
		a.Usage, a.CachedTokens = c.Usage.Usage, c.Usage.Details.CachedTokens
	}
	return nil
}

// Complete asks for an answer in one piece.
func (c Client) Complete(chat Chat) (answer Answer, err error) {
	reply, err := call[completion](c, http.MethodPost, chatPath, chat.body(false))
	if err == nil {
		err = answer.add(reply)
	}
	return answer, err
}
