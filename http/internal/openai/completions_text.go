package openai

import (
	"slices"
	"strings"
	"unicode/utf8"

	"exo/core/inference"
	"exo/http/internal/relay"
)

// A text is the streaming state of one choice of a completion.
type text struct {
	index              int
	echo               string
	logprobs, onlyEcho bool
	// offset counts characters from the beginning of the prompt.
	offset int
}

func (r *textRequest) newText(index int, p inference.Prompt) text {
	t := text{index: index, logprobs: p.Logprobs, onlyEcho: r.onlyEcho}
	for _, given := range p.Texts {
		if r.Echo {
			t.echo = given
		}
		if !p.Echo {
			t.offset = utf8.RuneCountInString(given)
		}
	}
	return t
}

// shown leaves out the token that the client did not ask for.
func (t *text) shown(output *inference.Output) *inference.Output {
	if !t.onlyEcho || output.Finish == nil {
		return output
	}
	finish := *output.Finish
	finish.Reason, finish.CompletionTokens = inference.Length, 0
	return &inference.Output{Echo: output.Echo, Finish: &finish}
}

func (t *text) next(output *inference.Output) object {
	if t.echo == "" {
		var given []byte
		for _, token := range output.Echo {
			given = append(given, token.Bytes...)
		}
		t.echo = strings.ToValidUTF8(string(given), "\ufffd")
	}
	choice := object{"index": t.index, "text": t.echo + output.Text, "logprobs": nil, "finish_reason": nil}
	if len(output.Echo) > 0 { // The tokenizer may have put a token or a space before the text.
		t.offset = min(utf8.RuneCountInString(t.echo)-charactersIn(output.Echo...), 0)
	}
	t.echo = ""
	if output.Finish != nil {
		choice["finish_reason"] = output.Finish.Reason
	}
	if t.logprobs {
		choice["logprobs"] = t.scored(output)
	}
	return choice
}

func (t *text) scored(output *inference.Output) object {
	tokens := slices.Concat(output.Echo, output.Logprobs)
	n := len(tokens)
	texts, values, offsets, tops := make([]string, n), make([]*float64, n), make([]int, n), make([]object, n)
	for i, token := range tokens {
		name, value := relay.Printable(token)
		texts[i], offsets[i] = name, max(t.offset, 0)
		t.offset += charactersIn(token)
		if i == 0 && len(output.Echo) > 0 {
			continue // Nothing comes before a prompt's first token, so both are null.
		}
		// Parts of characters all print alike. The likeliest then stands for them.
		values[i], tops[i] = &value, object{name: value}
		for _, other := range slices.Backward(token.Top) {
			name, value := relay.Printable(other)
			tops[i][name] = value
		}
	}
	return object{"tokens": texts, "token_logprobs": values, "text_offset": offsets, "top_logprobs": tops}
}

// charactersIn counts a character that is spread over several tokens with the first of them.
func charactersIn(tokens ...inference.Logprob) (count int) {
	for _, token := range tokens {
		for _, b := range token.Bytes {
			if utf8.RuneStart(b) {
				count++
			}
		}
	}
	return count
}

type textStream struct {
	choiceStream
	texts []text
}

func (s *textStream) Take(index int, output *inference.Output) {
	switch output = s.texts[index].shown(output); {
	case output.Finish != nil:
		s.finish(index, output.Finish, s.texts[index].next(output))
	case output.Text != "" || len(output.Logprobs) > 0 || len(output.Echo) > 0:
		s.chunk(nil, s.texts[index].next(output))
	}
}
