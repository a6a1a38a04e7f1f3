package dispatch

import (
	"strings"
	"testing"

	"exo/core/inference"
)

func TestFingerprintsCoverAllThatARunnerReads(t *testing.T) {
	for name, prompt := range map[string]func(text string) inference.Prompt{
		"tools": func(text string) inference.Prompt {
			return inference.Prompt{Tools: []inference.Tool{{Name: "f", Parameters: text}}}
		},
		"calls": func(text string) inference.Prompt {
			return inference.Prompt{Messages: []inference.ChatMessage{{Role: "assistant", Calls: []inference.ToolCall{{Name: "f", Arguments: text}}}}}
		},
		"texts": func(text string) inference.Prompt {
			return inference.Prompt{Task: inference.Complete, Texts: []string{text}}
		},
		"tokens": func(text string) inference.Prompt {
			return inference.Prompt{Task: inference.Complete, Tokens: []rune(text)}
		},
	} {
		document := strings.Repeat("words ", 200)
		held := remember(nil, marksOf(prompt(document)))
		longer, other := marksOf(prompt(document+"and more")), marksOf(prompt("other "+document))
		if longestHeld(longer, held) < 1024 || longestHeld(other, held) > 0 {
			t.Errorf("%s: %d bytes of a longer prompt are held, and %d of another", name, longestHeld(longer, held), longestHeld(other, held))
		}
	}
}

func TestTasksThatLeaveNoCacheLeaveNoFingerprint(t *testing.T) {
	if marks := marksOf(inference.Prompt{Task: inference.Embed, Texts: []string{strings.Repeat("words ", 200)}}); len(marks) > 0 {
		t.Fatalf("got %v", marks)
	}
}

func TestOnlyPromptsOfOneSaltShareFingerprints(t *testing.T) {
	marks := func(salt string) []mark {
		return marksOf(inference.Prompt{Task: inference.Complete, Texts: []string{strings.Repeat("words ", 200)}, CacheSalt: salt})
	}
	held := remember(nil, marks("ann"))
	for salt, shares := range map[string]bool{"ann": true, "bo": false, "": false} {
		if got := longestHeld(marks(salt), held); (got > 0) != shares {
			t.Errorf("%d bytes are held for the salt %q", got, salt)
		}
	}
}
