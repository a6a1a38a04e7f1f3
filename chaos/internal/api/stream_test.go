package api

import (
	"strings"
	"testing"
)

// Every claim that a stream survived a fault rests on these being noticed.
func TestBrokenStreamsAreErrors(t *testing.T) {
	const (
		text   = `data: {"id": "1", "choices": [{"delta": {"content": "Hi"}}]}` + "\n\n"
		finish = `data: {"id": "1", "choices": [{"finish_reason": "stop"}]}` + "\n\n"
		done   = "data: [DONE]\n\n"
	)
	if answer, err := readStream(strings.NewReader(": keep-alive\n\n"+text+text+finish+done), nil); err != nil || answer.Text != "HiHi" {
		t.Errorf("a sound stream gives %v (%v)", answer, err)
	}
	for flaw, stream := range map[string]string{
		"no [DONE]":        text + finish,
		"no finish_reason": text + done,
		"two endings":      text + finish + finish + done,
		"two [DONE]":       text + finish + done + done,
		"two ids":          strings.Replace(text, `"1"`, `"2"`, 1) + finish + done,
		"an error":         text + `data: {"error": {"message": "lost"}}` + "\n\n" + finish + done,
	} {
		if _, err := readStream(strings.NewReader(stream), nil); err == nil {
			t.Errorf("a stream with %s passes", flaw)
		}
	}
}
