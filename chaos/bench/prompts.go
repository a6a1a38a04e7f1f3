package main

import (
	"slices"
	"sort"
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
	promptTokens   int
	usePrefixCache bool
}

// filler has common words, so that each is a token or two.
var filler = strings.Fields("the river runs past the old mill and under a stone bridge where children stand to watch small boats go down to the sea")

// words returns so many of them, each after a space.
func words(count int) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(" " + filler[i%len(filler)])
	}
	return text.String()
}

// counted returns a question with some padding, and the beginning of a long answer.
func counted(padding string) []api.Message {
	return []api.Message{
		{Role: "user", Content: "Notes:" + padding + "\nCount to 500."},
		{Role: "assistant", Content: "1, 2, 3,"},
	}
}

func (b *bench) exchange(n *rig.Node, prompt, answer int) exchange {
	return b.fit(n, prompt, answer, func(padding string) []api.Message {
		return append([]api.Message{{Role: "system", Content: "Count."}}, counted(padding)...)
	})
}

// nextTurn continues a chat, and brings its prompt to so many tokens.
func (b *bench) nextTurn(n *rig.Node, e exchange, answer api.Answer, prompt int) exchange {
	history := slices.Clone(e.Messages)
	history[len(history)-1].Content += answer.Text
	next := b.fit(n, prompt, e.MaxTokens, func(padding string) []api.Message { return slices.Concat(history, counted(padding)) })
	next.usePrefixCache = true
	return next
}

var openings = [clients]string{
	"The baker woke", "In orbit, the crew", "Rain fell on", "My first computer",
	"The king had", "Deep in the forest", "At the trial,", "She tuned her",
}

func (b *bench) story(n *rig.Node, opening string, prompt, answer int) exchange {
	return b.fit(n, prompt, answer, func(padding string) []api.Message {
		return []api.Message{
			{Role: "system", Content: "Notes:" + padding},
			{Role: "user", Content: "Tell a long story."},
			{Role: "assistant", Content: opening},
		}
	})
}

// fit pads a prompt to so many tokens of the model's own template and tokenizer.
func (b *bench) fit(n *rig.Node, prompt, answer int, messages func(padding string) []api.Message) exchange {
	count := func(padding string) int {
		tokens, err := n.API.CountTokens(b.chat(answer, messages(padding)...))
		rig.Check(b, err)
		return tokens
	}
	tooMany := sort.Search(prompt, func(i int) bool { return count(words(i)) > prompt })
	if tooMany == 0 {
		b.Fatalf("the shortest prompt has %d tokens, and this row needs one of %d", count(""), prompt)
	}
	padding := words(tooMany - 1)
	padding += strings.Repeat(" the", prompt-count(padding))
	return exchange{Chat: b.chat(answer, messages(padding)...), promptTokens: prompt}
}
