package dispatch

import (
	"slices"

	"exo/core/cluster"
	"exo/core/inference"
)

const (
	// promptWindow bounds the prompts that are on their way to one host. It is well below the payload
	// stream's queue, which would drop them.
	promptWindow = 16 << 20
	// A prompt below smallPrompt never waits: all the requests that a node may have fit the window.
	smallPrompt = promptWindow / maxRequests
)

// sizeOf returns about how many bytes a prompt takes in a message.
func sizeOf(p inference.Prompt) int {
	bytes := len(p.Schema) + 5*len(p.Tokens)
	for _, m := range p.Messages {
		bytes += len(m.Content) + len(m.Reasoning)
		for _, call := range m.Calls {
			bytes += len(call.Arguments)
		}
		for _, image := range m.Images {
			bytes += len(image.Data)
		}
	}
	for _, text := range p.Texts {
		bytes += len(text)
	}
	for _, tool := range p.Tools {
		bytes += len(tool.Description) + len(tool.Parameters)
	}
	if p.Infill != nil {
		bytes += len(p.Infill.Suffix)
		for _, file := range p.Infill.Files {
			bytes += len(file.Text)
		}
	}
	if p.Pooling != nil {
		bytes += len(p.Pooling.Query) + len(p.Pooling.Instruction)
	}
	if p.Transcription != nil {
		bytes += len(p.Transcription.Audio)
	}
	if p.ImageRequest != nil {
		bytes += len(p.ImageRequest.Original)
	}
	return bytes
}

// sibling returns another choice of a request's prompt that a generation has, or nil. A retry relies only on
// one that was sent since, because the others may have been lost with it.
func (o *Owner) sibling(r *request, g cluster.Generation) *request {
	if r.PromptID == "" {
		return nil
	}
	i := slices.IndexFunc(o.requests, func(other *request) bool {
		return other.PromptID == r.PromptID && other.attempt != 0 && other.generation == g && (!r.sent || other.since >= r.since)
	})
	if i < 0 {
		return nil
	}
	return o.requests[i]
}

// congested reports whether a request has to wait until a runner has accepted earlier prompts. Large ones
// keep their order, so that none starves.
func (o *Owner) congested(r *request, to *cluster.Assignment) bool {
	host, size := to.Shards[0].Member, sizeOf(r.Prompt)
	if size < smallPrompt || host == o.peers.Self.Member || o.sibling(r, to.Generation) != nil {
		return false
	}
	inFlight := 0
	for _, other := range o.requests {
		if other.attempt != 0 && other.host == host {
			inFlight += other.unconfirmed
		}
	}
	if slices.Contains(o.congestion, host) {
		return true
	} else if inFlight == 0 || inFlight+size <= promptWindow {
		return false
	}
	o.congestion = append(o.congestion, host)
	return true
}
