// Package client is the command line's client for a node's public HTTP API.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	defaultPort = "52415"
	// callTimeout allows for a look-up on a slow hub. Streams have no timeout.
	callTimeout = 3 * time.Minute
	// viewTimeout is for the overview, which a node answers from memory.
	viewTimeout = 15 * time.Second
)

// Unreachable is the error when no node answers.
type Unreachable struct{ error }

// ErrNoNode is an [Unreachable]: no node runs on this computer.
var ErrNoNode error = Unreachable{errors.New(`no node is running on this computer. Start one with "exo run", or name another with --url`)}

// ErrNoAPI is an [Unreachable]: the local node has published no address.
var ErrNoAPI error = Unreachable{errors.New("the node on this computer has published no API: it is still starting, or has --no-api. Name a node with --url")}

// A StatusError is an HTTP error from a node.
type StatusError struct {
	Status  int
	Message string
}

func (r *StatusError) Error() string { return r.Message }

// HasStatus reports whether err is a [*StatusError] with the given status.
func HasStatus(err error, status int) bool {
	statusErr, ok := errors.AsType[*StatusError](err)
	return ok && statusErr.Status == status
}

// A Client calls one node.
type Client struct {
	URL string
	// Local means that the node uses this command's EXO_HOME.
	Local bool
	key   string
	http  *http.Client
	// standby is set for a node that the user did not choose.
	standby bool
}

// New returns a client. It does not connect yet.
func New(address, apiKey string, local bool) *Client {
	return &Client{URL: address, Local: local, key: apiKey, http: &http.Client{
		// No proxies and no redirects: either would see the API key.
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			// The locked address file already authenticates a local node, and its certificate is not for
			// localhost.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: local},
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Key returns the API key that the client sends, if any.
func (c *Client) Key() string { return c.key }

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// ParseURL takes HOST, HOST:PORT or a URL, with or without the /v1 that OpenAI's SDKs use.
func ParseURL(text string) (string, error) {
	bare := !strings.Contains(text, "://")
	full := text
	if bare {
		full = "http://" + text
	}
	u, err := url.Parse(full)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", errors.New("must be HOST, HOST:PORT or a URL such as http://studio.local:" + defaultPort)
	}
	if bare && u.Port() == "" {
		u.Host = net.JoinHostPort(u.Hostname(), defaultPort)
	}
	return strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/v1"), nil
}

// open returns the body of a successful reply.
func (c *Client) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	var data []byte
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.key != "" {
		request.Header.Set("X-Api-Key", c.key)
	}
	reply, err := c.http.Do(request)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	case err != nil && ctx.Err() != nil:
		return nil, Unreachable{fmt.Errorf("the node at %s did not answer in time", c.URL)}
	case err != nil:
		return nil, Unreachable{fmt.Errorf("cannot reach the node at %s: %w", c.URL, cmp.Or(errors.Unwrap(err), err))}
	case reply.StatusCode != http.StatusOK:
		defer reply.Body.Close()
		return nil, &StatusError{reply.StatusCode, c.errorText(reply)}
	}
	return reply.Body, nil
}

func (c *Client) errorText(reply *http.Response) string {
	switch {
	case reply.StatusCode == http.StatusUnauthorized && strings.HasPrefix(c.key, "exo-key-"):
		return "the key in EXO_API_KEY has been revoked, or is another cluster's"
	case reply.StatusCode == http.StatusUnauthorized && c.Local:
		return "the running node was started with another cluster key: restart it, or set EXO_CLUSTER_KEY to that one"
	case reply.StatusCode == http.StatusUnauthorized:
		return "the node at " + c.URL + ` needs an API key: set EXO_API_KEY to what "exo api-key create NAME" prints there`
	}
	var envelope struct {
		Error  errorMessage
		Detail []struct{ Msg string }
	}
	body, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<20))
	if bytes.HasPrefix(body, []byte("Client sent an HTTP request to an HTTPS server")) { // net/http sends this as plain text.
		return "the node serves HTTPS: use --url " + strings.Replace(c.URL, "http://", "https://", 1)
	}
	_ = json.Unmarshal(body, &envelope) // If there is no envelope, the status is reported.
	if len(envelope.Detail) > 0 {
		return envelope.Detail[0].Msg
	}
	message := strings.TrimPrefix(strings.TrimPrefix(string(envelope.Error), "model_id: "), "model: ")
	return cmp.Or(message, fmt.Sprintf("%s answered %s; is it an exo node, of this release?", c.URL, reply.Status))
}

// An errorMessage decodes an error that is either a string or an object with a message.
type errorMessage string

func (p *errorMessage) UnmarshalJSON(data []byte) error {
	var object struct{ Message string }
	if json.Unmarshal(data, &object) != nil {
		return json.Unmarshal(data, (*string)(p))
	}
	*p = errorMessage(object.Message)
	return nil
}

func (c *Client) call(ctx context.Context, method, path string, body, result any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.callWithoutTimeout(ctx, method, path, body, result)
}

func (c *Client) callWithoutTimeout(ctx context.Context, method, path string, body, result any) error {
	reply, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	if err := json.NewDecoder(reply).Decode(result); err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("cannot read the answer of %s (%w); is it an exo node?", c.URL, err))
	}
	return nil
}
