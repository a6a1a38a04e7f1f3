// Package api is a client of exo's HTTP API, written from the outside as a user's would be.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// A Client talks to one node. It is safe for concurrent use.
type Client struct {
	URL string
	// Key is the API key, if the cluster needs one.
	Key  string
	HTTP *http.Client
}

// A StatusError is a reply with a status other than 200.
type StatusError struct {
	Status int
	Body   string
}

func (r *StatusError) Error() string { return fmt.Sprintf("status %d: %s", r.Status, r.Body) }

// Send makes a request and returns the body of its reply, or a [*StatusError].
func (c Client) Send(method, path string, body []byte) ([]byte, error) {
	reply, err := c.open(context.Background(), method, path, body)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Close() }()
	return io.ReadAll(reply)
}

func (c Client) open(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	return c.openAs(ctx, method, path, "application/json", body)
}

func (c Client) openAs(ctx context.Context, method, path, contentType string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("X-Api-Key", c.Key)
	reply, err := c.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		defer func() { _ = reply.Body.Close() }()
		text, _ := io.ReadAll(reply.Body)
		return nil, &StatusError{reply.StatusCode, string(text)}
	}
	return reply.Body, nil
}

func call[Reply any](c Client, method, path string, body []byte) (reply Reply, err error) {
	text, err := c.Send(method, path, body)
	if err == nil {
		err = json.Unmarshal(text, &reply)
	}
	return reply, err
}

// encode is for this package's own requests, which cannot fail to encode.
func encode(request any) []byte {
	text, _ := json.Marshal(request)
	return text
}

// Metrics returns the value of each series by its name as written, labels included.
func (c Client) Metrics() (map[string]float64, error) {
	text, err := c.Send(http.MethodGet, "/metrics", nil)
	if err != nil {
		return nil, err
	}
	metrics := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			if metrics[line[:space]], err = strconv.ParseFloat(strings.TrimSpace(line[space:]), 64); err != nil {
				return nil, err
			}
		}
	}
	return metrics, nil
}
