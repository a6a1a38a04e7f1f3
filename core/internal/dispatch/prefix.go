package dispatch

import (
	"encoding/binary"
	"hash/fnv"
	"slices"
	"strings"

	"exo/core/inference"
)

const (
	// firstMark is the shortest prefix, in bytes, that is worth routing by.
	firstMark = 256
	// maxPrefixes bounds the fingerprints in a runner's report.
	maxPrefixes = 192
)

// A mark is the hash of a prompt's prefix. It is over bytes, since the core has no tokenizer.
type mark struct {
	fingerprint uint32
	length      int
	endsMessage bool
}

// marksOf hashes the prompt up to the end of each message, to match a chat's previous turn, and up to
// lengths that grow fourfold, to match a shared document.
func marksOf(prompt inference.Prompt) (marks []mark) {
	hash, length, next := fnv.New32a(), 0, firstMark
	if prompt.CacheSalt != "" { // It adds nothing to the length, since it saves no prefill.
		_, _ = hash.Write([]byte(prompt.CacheSalt + "\x01"))
	}
	for _, text := range parts(prompt) {
		for length+len(text) > next {
			_, _ = hash.Write(text[:next-length])
			marks = append(marks, mark{hash.Sum32(), next, false})
			text, length, next = text[next-length:], next, 4*next
		}
		_, _ = hash.Write(text)
		if length += len(text); length >= firstMark {
			marks = append(marks, mark{hash.Sum32(), length, true})
		}
	}
	return marks
}

// parts returns the messages of a prompt, in the order in which a template lays them out: the tools
// first. It returns none for a task that neither uses a cache nor leaves one.
func parts(prompt inference.Prompt) (texts [][]byte) {
	if !generates(prompt) || prompt.NoPrefixCache {
		return nil
	}
	add := func(fields ...string) { texts = append(texts, []byte(strings.Join(fields, "\x00")+"\x00")) }
	if prompt.Adapter != nil {
		add(prompt.Adapter.Model)
	}
	for _, tool := range prompt.Tools {
		add(tool.Name, tool.Description, tool.Parameters)
	}
	for _, message := range prompt.Messages {
		fields := []string{message.Role, message.Content}
		for _, call := range message.Calls {
			fields = append(fields, call.Name, call.Arguments)
		}
		for _, image := range message.Images {
			// Its last bytes identify it well enough for routing.
			fields = append(fields, string(image.Data[max(len(image.Data)-256, 0):]))
		}
		add(fields...)
	}
	if prompt.Infill != nil {
		for _, file := range prompt.Infill.Files {
			add(file.Name, file.Text)
		}
	}
	for _, text := range prompt.Texts {
		add(text)
	}
	if len(prompt.Tokens) > 0 {
		tokens, _ := binary.Append(nil, binary.LittleEndian, prompt.Tokens) // They have a fixed size.
		texts = append(texts, tokens)
	}
	return texts
}

func generates(prompt inference.Prompt) bool {
	return prompt.Task == inference.Chat || prompt.Task == inference.Complete || prompt.Task == inference.GenerateImages
}

// remember adds a prompt's marks to the most recent ones. Of a chat's messages it keeps the last two, so
// that an edited question still finds its replica.
func remember(prefixes []uint32, marks []mark) []uint32 {
	prefixes = slices.Clone(prefixes) // Published statuses share the old ones.
	for i, m := range marks {
		if !m.endsMessage || i >= len(marks)-2 {
			prefixes = append(slices.DeleteFunc(prefixes, func(p uint32) bool { return p == m.fingerprint }), m.fingerprint)
		}
	}
	return prefixes[max(len(prefixes)-maxPrefixes, 0):]
}

// longestHeld returns the length of the last mark that is among the prefixes, or zero.
func longestHeld(marks []mark, prefixes []uint32) int {
	for _, m := range slices.Backward(marks) {
		if slices.Contains(prefixes, m.fingerprint) {
			return m.length
		}
	}
	return 0
}
