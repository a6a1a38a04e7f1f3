package audio

import (
	"fmt"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

type object = jsonio.Object

// A transcript joins those of a recording's windows.
type transcript struct{ inference.Transcript }

func (t *transcript) Take(_ int, output *inference.Output) {
	if window := output.Transcript; window != nil {
		t.Language, t.DurationMs, t.Segments = window.Language, window.DurationMs, append(t.Segments, window.Segments...)
	}
}

func (t *transcript) text() string {
	var text strings.Builder
	for _, segment := range t.Segments {
		text.WriteString(segment.Text)
	}
	return strings.TrimSpace(text.String())
}

func (t *transcript) brief() object {
	return object{"text": t.text(), "usage": object{"type": "duration", "seconds": (t.DurationMs + 999) / 1000}}
}

func (t *transcript) verbose(r request) object {
	segments, words := []object{}, []object{}
	for i, s := range t.Segments {
		segments = append(segments, object{
			"id": i, "seek": s.Seek, "start": seconds(s.StartMs), "end": seconds(s.EndMs), "text": s.Text, "tokens": s.Tokens,
			"temperature": s.Temperature, "avg_logprob": s.AvgLogprob, "compression_ratio": s.CompressionRatio, "no_speech_prob": s.NoSpeechProb,
		})
		for _, word := range s.Words {
			words = append(words, object{"word": word.Text, "start": seconds(word.StartMs), "end": seconds(word.EndMs)})
		}
	}
	reply := t.brief()
	reply["task"], reply["language"], reply["duration"], reply["segments"] = "transcribe", t.Language, seconds(t.DurationMs), segments
	if r.Translate {
		reply["task"], reply["language"] = "translate", "english" // OpenAI names the language of the text.
	}
	if r.Words {
		reply["words"] = words
	}
	return reply
}

func (t *transcript) srt() string {
	var text strings.Builder
	for i, s := range t.Segments {
		fmt.Fprintf(&text, "%d\n%s --> %s\n%s\n\n", i+1, clock(s.StartMs, ','), clock(s.EndMs, ','), strings.ReplaceAll(oneLine(s.Text), "-->", "->"))
	}
	return text.String()
}

var vttEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (t *transcript) vtt() string {
	var text strings.Builder
	text.WriteString("WEBVTT\n\n")
	for _, s := range t.Segments {
		fmt.Fprintf(&text, "%s --> %s\n%s\n\n", clock(s.StartMs, '.'), clock(s.EndMs, '.'), vttEscapes.Replace(oneLine(s.Text)))
	}
	return text.String()
}

// oneLine keeps a blank line from ending a cue.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func seconds(ms int) float64 { return float64(ms) / 1000 }

func clock(ms int, point rune) string {
	return fmt.Sprintf("%02d:%02d:%02d%c%03d", ms/3_600_000, ms/60_000%60, ms/1000%60, point, ms%1000)
}
