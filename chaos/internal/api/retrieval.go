package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime/multipart"
	"net/http"
	"strings"
)

// A Ranked is a document's place in a request, and its score.
type Ranked struct {
	Index int
	Score float64 `json:"relevance_score"`
}

// Rerank returns the documents, the most relevant first.
func (c Client) Rerank(model, query string, documents []string) ([]Ranked, error) {
	reply, err := call[struct{ Results []Ranked }](c, http.MethodPost, "/v1/rerank", encode(map[string]any{"model": model, "query": query, "documents": documents}))
	return reply.Results, err
}

// Transcribe streams a recording's text, and returns it whole. onSegment may be nil.
func (c Client) Transcribe(ctx context.Context, model string, audio []byte, onSegment func()) (string, error) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	if err := errors.Join(form.WriteField("model", model), form.WriteField("stream", "true"), form.WriteField("file", string(audio)), form.Close()); err != nil {
		return "", err
	}
	reply, err := c.openAs(ctx, http.MethodPost, "/v1/audio/transcriptions", form.FormDataContentType(), body.Bytes())
	if err != nil {
		return "", err
	}
	defer func() { _ = reply.Close() }()
	lines := bufio.NewScanner(reply)
	for lines.Scan() {
		data, isEvent := strings.CutPrefix(lines.Text(), "data: ")
		var event struct{ Type, Text string }
		switch {
		case !isEvent:
		case json.Unmarshal([]byte(data), &event) != nil || event.Type == "":
			return "", fmt.Errorf("the stream has %s", data)
		case event.Type == "transcript.text.done":
			return event.Text, nil
		case onSegment != nil:
			onSegment()
		}
	}
	return "", cmp.Or(lines.Err(), errors.New("the stream has no end"))
}
