package main

import (
	"slices"
	"strings"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

func (b *bench) chat(answer int, messages ...api.Message) api.Chat {
	return api.Chat{Model: b.model.id(), Messages: messages, MaxTokens: answer, NoLogprobs: true}
}

// endless is a limit on an answer that no measurement waits for.
const endless = 1000

// counting has the shortest prompt whose answer does not end by itself.
func (b *bench) counting(answer int) api.Chat {
	return b.chat(answer, rig.Counting(answer).Messages...)
}

// An exchange is a chat whose prompt has a known length, and whose answer runs to its limit.
type exchange struct {
	api.Chat
	promptTokens int
}

// How many tokens SmolLM2's template and tokenizer make of the parts of an exchange. Every answer's
// usage is checked against them.
const systemTokens, turnTokens, answerEndTokens = 7, 27, 2

// filler has words of one token each.
var filler = strings.Fields("the river runs past the old mill and under a stone bridge where children stand to watch small boats go down to the sea")

// words returns so many of them, each after a space.
func words(count int) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(" " + filler[i%len(filler)])
	}
	return text.String()
}

// turn returns a question, padded to so many tokens, and the beginning of a long answer.
func turn(tokens int) []api.Message {
	return []api.Message{
		{Role: "user", Content: "Notes:" + words(tokens-turnTokens) + "\nCount to 500."},
		{Role: "assistant", Content: "1, 2, 3,"},
	}
}

func (b *bench) exchange(prompt, answer int) exchange {
	system := []api.Message{{Role: "system", Content: "Count."}}
	return exchange{b.chat(answer, append(system, turn(prompt-systemTokens)...)...), prompt}
}

// next returns the chat's next turn, which brings its prompt to so many tokens.
func (e exchange) next(answer api.Answer, prompt int) exchange {
	history := slices.Clone(e.Messages)
	history[len(history)-1].Content += answer.Text
	e.Messages = slices.Concat(history, turn(prompt-e.promptTokens-e.MaxTokens-answerEndTokens))
	e.promptTokens = prompt
	return e
}
