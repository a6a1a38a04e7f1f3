package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
)

// Embed asks for a vector of each text, and checks that they all came.
func (c Client) Embed(ctx context.Context, model string, texts ...string) error {
	body, err := c.open(ctx, http.MethodPost, "/v1/embeddings", encode(map[string]any{"model": model, "input": texts}))
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	var reply struct{ Data []struct{} }
	if err := json.NewDecoder(body).Decode(&reply); err != nil {
		return err
	}
	if len(reply.Data) != len(texts) {
		return fmt.Errorf("%d texts got %d vectors", len(texts), len(reply.Data))
	}
	return nil
}

// CountTokens has a chat's prompt tokenized, however long it is.
func (c Client) CountTokens(chat Chat) (int, error) {
	type count struct {
		Tokens int `json:"input_tokens"`
	}
	reply, err := call[count](c, http.MethodPost, "/v1/messages/count_tokens", encode(map[string]any{"model": chat.Model, "messages": chat.Messages}))
	return reply.Tokens, err
}
