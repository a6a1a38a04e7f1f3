package anthropic

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
	"exo/http/internal/sse"
)

// Signatures are not verified here. If the client asked to omit the thinking, the signature carries it to
// the next turn.
const signaturePrefix = "exo:"

func encodeSignature(thinking string) string {
	return signaturePrefix + base64.StdEncoding.EncodeToString([]byte(thinking))
}

// decodeSignature returns "" for a signature from Anthropic.
func decodeSignature(signature string) string {
	encoded, ours := strings.CutPrefix(signature, signaturePrefix)
	thinking, err := base64.StdEncoding.DecodeString(encoded)
	if !ours || err != nil {
		return ""
	}
	return string(thinking)
}

// A message builds its blocks the same way whether or not it is streamed.
type message struct {
	*sse.Stream  // nil if not streaming
	request      relay.Request
	omitThinking bool
	// cacheOnly is set for max_tokens 0, which only warms the prefix cache.
	cacheOnly bool

	started bool
	blocks  []object
	calls   int
	toolUse object // the block of the latest call
	// open is the type of the unfinished block, if any, and text is its content so far.
	open   string
	text   strings.Builder
	finish *inference.Finish
}

func (m *message) Take(_ int, output *inference.Output) {
	if m.cacheOnly {
		output = withoutAnswer(output)
	}
	if !m.started {
		m.started = true
		m.start(output)
	}
	if output.More != nil {
		m.continueCall(*output.More)
	}
	// Some models always think. Drop that unless it was requested, since the client expects text in the
	// first block.
	if *m.request.Prompts[0].Thinking {
		m.write("thinking", output.Reasoning)
	}
	m.write("text", output.Text)
	for _, call := range output.Calls {
		m.call(call)
	}
	if m.finish = output.Finish; m.finish != nil {
		m.close()
		m.emit("message_delta", object{"delta": m.stopFields(), "usage": usage(m.finish)})
		m.emit("message_stop", object{})
	}
}

func withoutAnswer(output *inference.Output) *inference.Output {
	bare := &inference.Output{Prefill: output.Prefill}
	if f := output.Finish; f != nil {
		bare.Finish = &inference.Finish{Reason: inference.Length, PromptTokens: f.PromptTokens, CachedTokens: f.CachedTokens}
	}
	return bare
}

func (m *message) KeepAlive() { m.Event("ping", object{}) }

// start counts the whole prompt as input. Only the end of the stream says how much of it was cached.
func (m *message) start(first *inference.Output) {
	var sofar inference.Finish
	if first.Prefill != nil {
		sofar.PromptTokens = first.Prefill.Total
	}
	m.emit("message_start", object{"message": m.envelope(object{"stop_reason": nil, "stop_sequence": nil}, &sofar)})
}

func (m *message) write(kind, text string) {
	if text == "" {
		return
	}
	if m.open != kind {
		m.close()
		m.open = kind
		m.emitInBlock("content_block_start", object{"content_block": contentBlock(kind, "", "")})
	}
	m.text.WriteString(text)
	if kind == "text" || !m.omitThinking {
		m.emitInBlock("content_block_delta", object{"delta": object{"type": kind + "_delta", kind: text}})
	}
}

func contentBlock(kind, text, signature string) object {
	if kind == "text" {
		return object{"type": kind, kind: text}
	}
	return object{"type": kind, kind: text, "signature": signature}
}

func (m *message) close() {
	kind, text, signature := m.open, m.text.String(), encodeSignature("")
	if kind == "" {
		return
	}
	m.open = ""
	m.text.Reset()
	if kind == "thinking" {
		if m.omitThinking {
			text, signature = "", encodeSignature(text)
		}
		m.emitInBlock("content_block_delta", object{"delta": object{"type": "signature_delta", "signature": signature}})
	}
	m.finishBlock(contentBlock(kind, text, signature))
}

func (m *message) call(call inference.ToolCall) {
	m.close()
	m.calls++
	m.toolUse = object{"type": "tool_use", "id": relay.NewID("toolu_"), "name": call.Name, "input": object{}}
	m.emitInBlock("content_block_start", object{"content_block": m.toolUse})
	m.toolUse["input"] = json.RawMessage(call.Arguments) // Only a stream gets pieces, and it keeps no blocks.
	m.continueCall(call)
}

func (m *message) continueCall(piece inference.ToolCall) {
	m.emitInBlock("content_block_delta", object{"delta": object{"type": "input_json_delta", "partial_json": piece.Arguments}})
	if !piece.Open {
		m.finishBlock(m.toolUse)
	}
}

func (m *message) finishBlock(block object) {
	m.emitInBlock("content_block_stop", object{})
	m.blocks = append(m.blocks, block)
}

func (m *message) emitInBlock(event string, fields object) {
	fields["index"] = len(m.blocks)
	m.emit(event, fields)
}

func (m *message) emit(event string, fields object) {
	if m.Stream != nil {
		m.Event(event, fields)
	}
}

func (m *message) stopFields() object {
	reason := "end_turn"
	switch f := m.finish; {
	case f.Reason == inference.Length && !m.cacheOnly && f.CompletionTokens < m.request.Prompts[0].MaxTokens:
		reason = "model_context_window_exceeded"
	case f.Reason == inference.Length:
		reason = "max_tokens"
	case f.StopString != "":
		reason = "stop_sequence"
	case relay.EndsInCalls(f, m.calls):
		reason = "tool_use"
	}
	return object{"stop_reason": reason, "stop_sequence": jsonio.OrNull(m.finish.StopString)}
}

func (m *message) whole() object { return m.envelope(m.stopFields(), m.finish) }

func (m *message) envelope(fields object, used *inference.Finish) object {
	fields["id"], fields["type"], fields["role"], fields["model"] = "msg_"+m.request.ID, "message", "assistant", m.request.Model
	fields["content"], fields["usage"] = append([]object{}, m.blocks...), usage(used)
	return fields
}

// usage leaves the cached tokens out of input_tokens, as Anthropic does.
func usage(f *inference.Finish) object {
	return object{
		"input_tokens": f.PromptTokens - f.CachedTokens, "output_tokens": f.CompletionTokens,
		"cache_read_input_tokens": f.CachedTokens, "cache_creation_input_tokens": 0,
	}
}
