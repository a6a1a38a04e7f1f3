package http

import (
	"strings"
	"testing"

	"exo/core/inference"
)

// writing makes a call in pieces, of which the last closes it, and then says a word.
func writing(name string, pieces ...string) *fakeNode {
	node := &fakeNode{outputs: []inference.Output{{Tokens: []int32{1}, Calls: []inference.ToolCall{{Name: name, Arguments: pieces[0], Open: true}}}}}
	for _, piece := range pieces[1:] {
		node.outputs = append(node.outputs, inference.Output{Tokens: []int32{1}, More: &inference.ToolCall{Arguments: piece, Open: true}})
	}
	last := &node.outputs[len(pieces)-1]
	last.More.Open, last.Text, last.Finish = false, "Done", &inference.Finish{Reason: inference.Stopped}
	return node
}

// valuesAt joins what the events that contain a word have at a path.
func valuesAt(t *testing.T, body, word, path string) string {
	t.Helper()
	var values []string
	for _, event := range events(body) {
		if _, value, _ := strings.Cut(event, "data: "); strings.Contains(value, word) {
			values = append(values, at(t, value, path).(string))
		}
	}
	return strings.Join(values, "|")
}

func TestArgumentsStreamInEveryDialectThatHasPieces(t *testing.T) {
	pieces := []string{`{"port": "O`, `b\n`, `an"}`}
	const function = `, "stream": true, "tools": [{"type": "function", "name": "tide"}]`
	for _, c := range []struct{ path, body, word, field string }{
		{chatPath, chat(function), `"arguments"`, "choices.0.delta.tool_calls.0.function.arguments"},
		{"/v1/responses", response(function), "arguments.delta", "delta"},
		{"/v1/messages", chat(`, "stream": true, "max_tokens": 9, "tools": [{"name": "tide", "input_schema": {}}]`), "partial_json", "delta.partial_json"},
	} {
		node := writing("tide", pieces...)
		body := node.call(t, "POST", c.path, c.body, 200)
		wantEqual(t, valuesAt(t, body, c.word, c.field), strings.Join(pieces, "|"))
		wantEqual(t, node.prompt().StreamCalls, true)
		if c.path == "/v1/messages" {
			wantEqual(t, valuesAt(t, body, "content_block_st", "type"), "content_block_start|content_block_stop|content_block_start|content_block_stop")
		}
	}
}

func TestACustomToolsTextStreamsOnlyWhereAnEventSaysThatItIsWhole(t *testing.T) {
	const custom = `, "stream": true, "tools": [{"type": "custom", "name": "patch"}]`
	whole, broken := writing("patch", `{"input": "a`, `\nb`, `c"}`), writing("patch", `{"input": "rm a`, ``)
	wantEqual(t, valuesAt(t, whole.call(t, "POST", "/v1/responses", response(custom), 200), "input.delta", "delta"), "a|\nb|c")
	wantEqual(t, valuesAt(t, whole.call(t, "POST", chatPath, chat(custom), 200), "tool_calls\":", "choices.0.delta.tool_calls.0.custom.input"), "a\nbc")

	body := broken.call(t, "POST", "/v1/responses", response(custom), 200)
	wantEqual(t, valuesAt(t, body, "response.completed", "response.output.0.status"), "incomplete")
	wantEqual(t, valuesAt(t, body, "response.completed", "response.output.0.input"), `{"input": "rm a`)
}
