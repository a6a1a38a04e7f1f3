package main

import (
	_ "embed" // For the file.
	"strings"

	"exo/chaos/internal/api"
)

//go:embed texts/basket.py
var fileToEdit string

const oldName, newName = "owner", "customer"

// slipsAllowed is how many lines the model may get wrong. One this small embellishes now and then,
// which only makes prompt lookup's work harder.
const slipsAllowed = 2

func measureSpeculation(b *bench) {
	const roomForFile = 400
	edit := b.chat(roomForFile, api.Message{Role: "user", Content: "```python\n" + fileToEdit + "```\n\n" +
		"Rename `" + oldName + "` to `" + newName + "` everywhere. Reply with the whole file and nothing else."})
	edit.Stop = "\n```\n"
	edited := strings.TrimSpace(strings.ReplaceAll(fileToEdit, oldName, newName))
	prose := b.chat(b.lengths.prose, api.Message{Role: "user", Content: "Write a long story about a baker who moves to a city by the sea."})

	without, with := b.serve(plain...), b.serve(noPrefixCache)
	compare := func(name string, chat api.Chat, g goal, asAsked func(reply) bool) {
		rate := func(server api.Client) float64 {
			r := b.ask(server, chat, nil)
			if !asAsked(r) {
				b.Fatalf("%s: the model did not do as asked: %v", name, r.Answer)
			}
			return r.decodeRate()
		}
		slow := b.recordRate(name+": off", rate(without.API))
		fast := b.recordRate(name+": on", rate(with.API))
		b.recordRatio(name+": against plain decode", fast/slow, g)
	}
	b.repeat(func() {
		compare("Speculation, edited file", edit, goal{atLeast: 1.5, aim: 2.5}, func(r reply) bool { return missingLines(r.Text, edited) <= slipsAllowed })
		compare("Speculation, free prose", prose, goal{atLeast: 0.97}, func(r reply) bool { return r.Usage.CompletionTokens == prose.MaxTokens })
	})
}

func missingLines(answer, file string) (missing int) {
	for line := range strings.Lines(file) {
		if !strings.Contains(answer, line) {
			missing++
		}
	}
	return missing
}
