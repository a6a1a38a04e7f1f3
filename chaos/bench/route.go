package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"

	"exo/chaos/internal/api"
)

// toTheLimit returns a client whose chats go to the benchmark route, where no model can end an answer early.
func toTheLimit(client api.Client, usePrefixCache bool) api.Client {
	route := benchRoute{cmp.Or(client.HTTP.Transport, http.DefaultTransport), usePrefixCache}
	client.HTTP = &http.Client{Transport: route, Timeout: client.HTTP.Timeout}
	return client
}

type benchRoute struct {
	next           http.RoundTripper
	usePrefixCache bool
}

func (r benchRoute) RoundTrip(request *http.Request) (*http.Response, error) {
	defer func() { _ = request.Body.Close() }()
	var chat map[string]any
	if err := json.NewDecoder(request.Body).Decode(&chat); err != nil {
		return nil, err
	}
	chat["use_prefix_cache"] = r.usePrefixCache
	body, err := json.Marshal(chat)
	if err != nil {
		return nil, err
	}
	rerouted := request.Clone(request.Context())
	rerouted.URL.Path = "/bench/chat/completions"
	rerouted.Body, rerouted.GetBody, rerouted.ContentLength = io.NopCloser(bytes.NewReader(body)), nil, int64(len(body))
	return r.next.RoundTrip(rerouted)
}
