package models

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"exo/core/cluster"
)

const (
	peerStallLimit = 15 * time.Second
	maxReplyBytes  = 4 * maxMetadataBytes
)

// A Peer puts a question to another node's [Store.Serve], and has read take the reply.
type Peer func(ctx context.Context, question []byte, read func(io.Reader) error) error

// A question asks for bytes [From, To) of a file, or without a path for the model's listing.
type question struct {
	Model    cluster.ModelID `json:"model"`
	Revision string          `json:"revision"`
	Path     string          `json:"path"`
	From     int64           `json:"from"`
	To       int64           `json:"to"`
	Stamp    string          `json:"stamp,omitempty"`
	// AsIs asks how long a settings file now is, and for its hash.
	AsIs bool `json:"as_is,omitempty"`
	// Verify has the peer read its copy of the file, and fail if that is damaged.
	Verify bool `json:"verify,omitempty"`
}

func questionOn(card cluster.Card) question {
	return question{Model: card.Model, Revision: card.Revision, Stamp: card.Stamp}
}

func (q question) card() cluster.Card {
	return cluster.Card{Model: q.Model, Revision: q.Revision, Stamp: q.Stamp}
}

// A reply is followed directly by the bytes asked for. Spaces before it say that the peer is at work.
type reply struct {
	Err     string  `json:"error"`
	Listing listing `json:"listing"`
	AsIs    *file   `json:"as_is,omitempty"`
}

func (p Peer) ask(ctx context.Context, q question, use func(reply, io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(peerStallLimit, func() { cancel(fmt.Errorf("the peer sent nothing for %v", peerStallLimit)) })
	defer watchdog.Stop()
	text, _ := json.Marshal(q)
	err := p(ctx, text, func(stream io.Reader) error {
		body := watchedBody{io.NopCloser(stream), watchdog, peerStallLimit}
		var head reply
		decoder := json.NewDecoder(io.LimitReader(body, maxReplyBytes))
		if err := decoder.Decode(&head); err != nil {
			return err
		}
		if head.Err != "" {
			return errors.New("the peer says: " + head.Err)
		}
		return use(head, io.MultiReader(decoder.Buffered(), body))
	})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (p Peer) listing(ctx context.Context, card cluster.Card) (list listing, err error) {
	err = p.ask(ctx, questionOn(card), func(head reply, _ io.Reader) error {
		if list = head.Listing; !card.Accepts(list.weights()) {
			return mismatch(card, list.weights())
		}
		return list.check()
	})
	if err != nil {
		return listing{}, fmt.Errorf("asking a peer for the files of %s: %w", card.Model, err)
	}
	return list, nil
}

// asIs describes a listed file as the peer has it. A peer that does not say is held to the listing.
func (p Peer) asIs(ctx context.Context, card cluster.Card, f file) (file, error) {
	q := questionOn(card)
	q.Path, q.AsIs = f.Path, true
	err := p.ask(ctx, q, func(head reply, _ io.Reader) error {
		if theirs := head.AsIs; theirs != nil && theirs.Size > 0 && theirs.Size <= maxMetadataBytes {
			f.Size, f.Hash = theirs.Size, theirs.Hash
		}
		return nil
	})
	return f, err
}

func (p Peer) verify(ctx context.Context, card cluster.Card, f file) error {
	q := questionOn(card)
	q.Path, q.Verify = f.Path, true
	return p.ask(ctx, q, func(reply, io.Reader) error { return nil })
}

func (p Peer) origin(card cluster.Card) origin {
	return func(ctx context.Context, name string, from, to int64, use func(int64, io.Reader) error) error {
		q := questionOn(card)
		q.Path, q.From, q.To = name, from, to
		return p.ask(ctx, q, func(_ reply, body io.Reader) error { return use(from, body) })
	}
}
