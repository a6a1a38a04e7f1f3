package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Stream asks for an answer as server-sent events, and shows it to watch, if that is not nil, each
// time that it grows. Anything but one well-formed stream with exactly one ending is an error.
func (c Client) Stream(ctx context.Context, chat Chat, watch func(Answer)) (Answer, error) {
	events, err := c.Begin(ctx, chat)
	if err != nil {
		return Answer{}, err
	}
	defer func() { _ = events.Close() }()
	answer, err := readStream(events, watch)
	if err != nil {
		err = fmt.Errorf("after %v: %w", answer, err)
	}
	return answer, err
}

// Begin asks for a stream, and returns it unread once a runner has accepted the request.
func (c Client) Begin(ctx context.Context, chat Chat) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodPost, chatPath, chat.body(true))
}

func readStream(events io.Reader, watch func(Answer)) (answer Answer, err error) {
	var id string
	var done bool
	lines := bufio.NewScanner(events)
	for lines.Scan() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		switch {
		case !ok:
			continue
		case done:
			return answer, errors.New("the stream goes on after [DONE]")
		case string(data) == "[DONE]":
			done = true
			continue
		}
		var chunk completion
		if err := json.Unmarshal(data, &chunk); err != nil {
			return answer, err
		}
		if err := answer.add(chunk); err != nil {
			return answer, err
		}
		if id != "" && chunk.ID != id {
			return answer, fmt.Errorf("the stream's id changes from %s to %s", id, chunk.ID)
		}
		id = chunk.ID
		if watch != nil {
			watch(answer)
		}
	}
	if lines.Err() == nil && (!done || answer.Finish == "") {
		return answer, errors.New("the stream breaks off without an ending")
	}
	return answer, lines.Err()
}
