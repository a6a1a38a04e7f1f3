package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	responsesPath = "/v1/responses"
	// silenceLimit is three of a node's keep-alives.
	silenceLimit  = 6 * time.Second
	retryInterval = 250 * time.Millisecond
	retryLimit    = 2 * time.Minute
	// maxRestarts bounds how often an answer is begun again because the cluster has lost it.
	maxRestarts = 3
)

var errBrokeOff = errors.New("the node's answer broke off")

// A Progress hears how an answer is coming along.
type Progress interface {
	Prefill(done, total int)
	Delta(Message)
	// Reconnecting is called before each try to reach a node again.
	Reconnecting()
}

// A turn is one answer, as a background response that any node can stream.
type turn struct {
	Answer
	request  ChatRequest
	progress Progress
	// path is empty until the response has been created.
	path           string
	cursor, pieces int
	failingSince   time.Time
}

// Chat streams an answer. If its node is lost, it resumes on that node or another, which then gets the
// client's later calls too.
func (c *Client) Chat(ctx context.Context, request ChatRequest, progress Progress) (Answer, error) {
	t := &turn{Answer: Answer{Message: Message{Role: "assistant"}}, request: request, progress: progress}
	others := c.others(ctx)
	defer func() { c.forget(ctx, t.path) }()
	for restarts := 0; ; {
		err := c.stream(ctx, t)
		status, _ := errors.AsType[*StatusError](err)
		_, unreachable := errors.AsType[Unreachable](err)
		switch {
		case err == nil || ctx.Err() != nil || (t.path == "" && restarts == 0):
			return t.Answer, cmp.Or(ctx.Err(), err)
		case t.path != "" && HasStatus(err, http.StatusNotFound) && restarts < maxRestarts:
			t.path, t.Reasoning, restarts = "", "", restarts+1
			continue
		case !unreachable && !errors.Is(err, errBrokeOff) && (status == nil || !c.mayDoBetterElsewhere(status)):
			return t.Answer, err
		case t.failingSince.IsZero():
			t.failingSince = time.Now()
		case time.Since(t.failingSince) > retryLimit:
			return t.Answer, fmt.Errorf("no node has answered for %v: %w", retryLimit, err)
		}
		progress.Reconnecting()
		others = append(others, *c)
		*c, others = others[0], others[1:]
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
		}
	}
}

// mayDoBetterElsewhere allows for a node that needs a key where the first did not.
func (c *Client) mayDoBetterElsewhere(err *StatusError) bool {
	return err.Status >= http.StatusInternalServerError || (c.standby && (err.Status == http.StatusUnauthorized || err.Status == http.StatusForbidden))
}

// others returns a client for each other node that the key may go to.
func (c *Client) others(ctx context.Context) (others []Client) {
	var failover struct{ URLs []string }
	_ = c.call(ctx, http.MethodGet, "/v1/failover", nil, &failover) // Without them, it waits for this node.
	for _, url := range failover.URLs {
		// Behind a proxy, the node cannot tell that this connection is encrypted.
		if strings.HasPrefix(url, "https:") || strings.HasPrefix(c.URL, "http:") {
			other := New(url, c.key, false)
			other.standby = true
			others = append(others, *other)
		}
	}
	return others
}

// forget deletes a response, which a node would otherwise keep, and go on with, for another minute.
func (c *Client) forget(ctx context.Context, path string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if path != "" {
		_ = c.call(ctx, http.MethodDelete, path, nil, new(any))
	}
}

// body asks for what remains of the answer.
func (t *turn) body() any {
	messages, limit := t.request.Messages, t.request.MaxTokens
	if t.Content != "" {
		messages = append(slices.Clip(messages), t.Message)
		limit = max(limit-t.pieces, min(limit, 1))
	}
	var text any
	if t.request.Schema != nil {
		text = map[string]any{"format": map[string]any{"type": "json_schema", "name": "answer", "schema": t.request.Schema}}
	}
	return struct {
		Model       string    `json:"model"`
		Messages    []Message `json:"chat_template_messages"`
		MaxTokens   int       `json:"max_output_tokens,omitempty"`
		Temperature *float64  `json:"temperature,omitempty"`
		Thinking    *bool     `json:"enable_thinking,omitempty"`
		Seed        *int64    `json:"seed,omitempty"`
		Text        any       `json:"text,omitempty"`
		Background  bool      `json:"background"`
		Stream      bool      `json:"stream"`
		Store       bool      `json:"store"`
	}{string(t.request.Model), messages, limit, t.request.Temperature, t.request.Thinking, t.request.Seed, text, true, true, false}
}

// stream creates or resumes the response, and reads it for as long as one connection lasts.
func (c *Client) stream(ctx context.Context, t *turn) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	silence := time.AfterFunc(silenceLimit, hangUp)
	defer silence.Stop()
	method, path, body := http.MethodGet, fmt.Sprintf("%s?stream=true&starting_after=%d", t.path, t.cursor), any(nil)
	if t.path == "" {
		method, path, body = http.MethodPost, responsesPath, t.body()
		silence.Stop() // A long prompt takes its time to upload.
	}
	reply, err := c.open(ctx, method, path, body)
	if err != nil && ctx.Err() != nil {
		return errBrokeOff
	} else if err != nil {
		return err
	}
	defer reply.Close()
	for lines := bufio.NewReader(reply); t.Finish == ""; {
		silence.Reset(silenceLimit)
		line, err := lines.ReadString('\n')
		if silence.Stop(); err != nil { // Showing the text may block, as in a pager.
			return errBrokeOff
		}
		t.failingSince = time.Time{}
		if err := t.take(line); err != nil {
			return err
		}
	}
	return nil
}

func (t *turn) take(line string) error {
	var event struct {
		Type     string
		Sequence int `json:"sequence_number"`
		Delta    string
		Response struct {
			ID, Status string
			Error      errorMessage
		}
		Prefill struct {
			Done  int `json:"processed_tokens"`
			Total int `json:"total_tokens"`
		} `json:"PrefillProgressChunk"`
	}
	switch kind, data, _ := strings.Cut(strings.TrimPrefix(line, ": "), " "); {
	case kind == "generation_stats":
		_ = json.Unmarshal([]byte(data), &t.Stats) // The stats are optional.
		return nil
	case kind == "prefill_progress" && json.Unmarshal([]byte(data), &event) == nil && event.Prefill.Total > 0:
		t.progress.Prefill(event.Prefill.Done, event.Prefill.Total)
		return nil
	case kind != "data:":
		return nil
	case json.Unmarshal([]byte(data), &event) != nil:
		return errors.New("the node's answer cannot be read")
	case event.Type == "": // The node is stopping, or has lost the response.
		return errBrokeOff
	}
	switch t.cursor = event.Sequence; event.Type {
	case "response.created":
		t.path = responsesPath + "/" + event.Response.ID
	case "response.output_text.delta":
		t.Content, t.pieces = t.Content+event.Delta, t.pieces+1
		t.progress.Delta(Message{Content: event.Delta})
	case "response.reasoning_summary_text.delta":
		t.Reasoning, t.pieces = t.Reasoning+event.Delta, t.pieces+1
		t.progress.Delta(Message{Reasoning: event.Delta})
	case "response.completed":
		t.Finish = "stop"
	case "response.incomplete":
		if event.Response.Status == "cancelled" {
			return errors.New("the request was cancelled")
		}
		t.Finish = "length"
	case "response.failed":
		return errors.New(string(event.Response.Error))
	}
	return nil
}
