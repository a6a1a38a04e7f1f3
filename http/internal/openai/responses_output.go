package openai

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
	"exo/http/internal/sse"
)

// A response builds its output items the same way whether or not it is streamed. Nothing in them is
// random, so every node builds the same from a background response's log.
type response struct {
	*sse.Stream // nil if not streaming
	record
	id         string // the request's
	background bool

	// Events before firstSent are counted, and not sent.
	events, firstSent int
	started           bool
	output            []object
	open              *openItem
	openCall          *openCall
	// pendingLogprobs are the logprobs of tokens whose text has been held back.
	pendingLogprobs []inference.Logprob
	finish          *inference.Finish
	failure         object
	cancelled       bool
	endedAt         time.Time
}

// An openItem is the reasoning or message item that is being streamed.
type openItem struct {
	*itemKind
	id       string
	text     strings.Builder
	logprobs []inference.Logprob
}

// An itemKind has the names that differ between reasoning events and message events.
type itemKind struct{ idPrefix, partEvent, textEvent, indexField string }

var (
	reasoningKind = &itemKind{"rs_", "response.reasoning_summary_part", "response.reasoning_summary_text", "summary_index"}
	messageKind   = &itemKind{"item_", "response.content_part", "response.output_text", "content_index"}
)

func (p *openItem) part() object {
	if p.itemKind == reasoningKind {
		return object{"type": "summary_text", "text": p.text.String()}
	}
	return object{"type": "output_text", "text": p.text.String(), "annotations": []object{}, "logprobs": relay.Logprobs(p.logprobs)}
}

func (p *openItem) item(status string, parts []object) object {
	if p.itemKind == reasoningKind {
		return object{"id": p.id, "type": "reasoning", "status": status, "summary": parts}
	}
	return object{"id": p.id, "type": "message", "status": status, "role": "assistant", "content": parts}
}

func (r *response) Take(_ int, output *inference.Output) {
	r.begin()
	r.comment(output)
	r.pendingLogprobs = append(r.pendingLogprobs, output.Logprobs...)
	if output.More != nil {
		r.continueCall(*output.More)
	}
	r.write(reasoningKind, output.Reasoning)
	r.write(messageKind, output.Text)
	for _, call := range output.Calls {
		r.beginCall(call)
	}
	if r.finish = output.Finish; r.finish != nil {
		r.closeItem(r.status())
	}
}

// comment gives a background stream the figures that a chat completion's has.
func (r *response) comment(output *inference.Output) {
	switch {
	case !r.background || r.Stream == nil || r.events < r.firstSent:
	case output.Finish != nil:
		r.Comment("generation_stats", jsonio.Marshal(generationStats(output.Finish, "in_bytes")))
	case output.Prefill != nil && !output.Advances():
		r.Comment("prefill_progress", jsonio.Marshal(prefillProgress(r.Model, output.Prefill)))
	}
}

// KeepAlive sends an event, because Codex's idle timeout ignores SSE comments.
func (r *response) KeepAlive() {
	if !r.started {
		r.begin()
	} else {
		r.emit("response.in_progress", object{"response": r.snapshot()})
	}
}

func (r *response) begin() {
	if r.started {
		return
	}
	if r.started = true; !r.background {
		r.emit("response.created", object{"response": r.snapshot()})
	}
	r.emit("response.in_progress", object{"response": r.snapshot()})
}

func (r *response) write(kind *itemKind, text string) {
	if text == "" {
		return
	}
	if r.open == nil || r.open.itemKind != kind {
		r.closeItem("completed")
		r.open = &openItem{itemKind: kind, id: r.itemID(kind.idPrefix)}
		r.emit("response.output_item.added", object{"output_index": len(r.output), "item": r.open.item("in_progress", []object{})})
		r.emitInItem(kind.partEvent+".added", object{"part": r.open.part()})
	}
	r.open.text.WriteString(text)
	delta := object{"delta": text}
	if kind == messageKind {
		r.open.logprobs, delta["logprobs"] = append(r.open.logprobs, r.pendingLogprobs...), relay.Logprobs(r.pendingLogprobs)
	}
	r.pendingLogprobs = nil
	r.emitInItem(kind.textEvent+".delta", delta)
}

// itemID is the request's id with a prefix, plus a number if that id is taken.
func (r *response) itemID(prefix string) string {
	id := prefix + r.id
	if slices.ContainsFunc(r.output, func(item object) bool { return item["id"] == id }) {
		return fmt.Sprintf("%s.%d", id, len(r.output))
	}
	return id
}

func (r *response) closeItem(status string) {
	p := r.open
	if p == nil {
		return
	}
	part := p.part()
	done := maps.Clone(part)
	delete(done, "annotations")
	r.emitInItem(p.textEvent+".done", done)
	r.emitInItem(p.partEvent+".done", object{"part": part})
	r.open = nil
	r.finishItem(p.item(status, []object{part}))
}

func (r *response) finishItem(item object) {
	r.emit("response.output_item.done", object{"output_index": len(r.output), "item": item})
	r.output = append(r.output, item)
}

func (r *response) emitInItem(event string, fields object) {
	fields["item_id"], fields["output_index"], fields[r.open.indexField] = r.open.id, len(r.output), 0
	r.emit(event, fields)
}

func (r *response) emit(event string, fields object) {
	fields["sequence_number"] = r.events
	if r.events++; r.Stream != nil && r.events > r.firstSent {
		r.Event(event, fields)
	}
}

// fail ends the response with an error.
func (r *response) fail(err error) {
	r.continueCall(inference.ToolCall{})
	r.closeItem("incomplete")
	p := jsonio.AsProblem(err)
	if r.cancelled = r.background && p.Status == jsonio.StatusCancelled; r.cancelled {
		r.emit("response.incomplete", object{"response": r.snapshot()}) // The SDKs know no event for a cancellation.
		return
	}
	// Codex acts on the code: it trims its history on context_length_exceeded, and retries on some others.
	r.failure = errorBody(p)
	switch {
	case p.Status >= http.StatusInternalServerError:
		r.failure["code"] = "server_error"
	case p.Status != http.StatusTooManyRequests && p.Code != jsonio.ContextExceeded:
		r.failure["code"] = "invalid_prompt"
	}
	r.emit("response.failed", object{"response": r.snapshot()})
}

func (r *response) status() string {
	switch {
	case r.failure != nil:
		return "failed"
	case r.cancelled:
		return "cancelled"
	case r.background && !r.started:
		return "queued"
	case r.finish == nil:
		return "in_progress"
	case r.finish.Reason == inference.Length:
		return "incomplete"
	}
	return "completed"
}

// snapshot returns the response with the items that are done.
func (r *response) snapshot() object {
	var text strings.Builder
	for _, item := range r.output {
		if parts, ok := item["content"].([]object); ok {
			text.WriteString(parts[0]["text"].(string))
		}
	}
	s := object{
		"id": responsePrefix + r.id, "object": "response", "created_at": r.CreatedAt, "model": r.Model,
		"status": r.status(), "output": append([]object{}, r.output...), "output_text": text.String(),
		"error": r.failure, "incomplete_details": nil, "completed_at": nil, "usage": nil,
	}
	for name, value := range r.Settings {
		s[name] = value
	}
	if f := r.finish; f != nil {
		s["usage"] = object{
			"input_tokens": f.PromptTokens, "output_tokens": f.CompletionTokens, "total_tokens": f.PromptTokens + f.CompletionTokens,
			"input_tokens_details":  object{"cached_tokens": f.CachedTokens, "cache_write_tokens": 0},
			"output_tokens_details": object{"reasoning_tokens": f.ReasoningTokens},
		}
		if f.Reason == inference.Length {
			s["incomplete_details"] = object{"reason": "max_output_tokens"}
		} else {
			s["completed_at"] = r.endedAt.Unix()
		}
	}
	return s
}
