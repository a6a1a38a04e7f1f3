package audio

import (
	"cmp"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

const granularities = "timestamp_granularities"

type request struct {
	inference.Transcription
	model, format string
	stream        bool
}

func parse(file []byte, fields url.Values) (r request, err error) {
	r = request{
		Transcription: inference.Transcription{
			Audio: file, Language: fields.Get("language"), Prompt: fields.Get("prompt"), Words: slices.Contains(fields[granularities], "word"),
		},
		model: fields.Get("model"), format: cmp.Or(fields.Get("response_format"), "json"),
	}
	if r.Temperature, err = strconv.ParseFloat(cmp.Or(fields.Get("temperature"), "0"), 64); err != nil {
		return r, jsonio.Invalid("temperature", "must be a number")
	}
	if r.stream, err = strconv.ParseBool(cmp.Or(fields.Get("stream"), "false")); err != nil {
		return r, jsonio.Invalid("stream", "must be true or false")
	}
	for _, unit := range fields[granularities] {
		if err := jsonio.OneOf(granularities, unit, "word", "segment"); err != nil {
			return r, err
		}
	}
	for _, name := range []string{"include", "keywords", "known_speaker_names", "languages"} {
		if fields.Has(name) {
			return r, jsonio.Invalid(name, "is not supported")
		}
	}
	switch {
	case len(file) == 0:
		return r, jsonio.Invalid("file", "is required, and must not be empty")
	case r.Words && r.format != "verbose_json":
		return r, jsonio.Invalid(granularities, `needs the response_format "verbose_json"`)
	case r.stream && r.format != "json" && r.format != "text":
		return r, jsonio.Invalid("stream", `needs the response_format "json" or "text"`)
	}
	return r, cmp.Or(
		jsonio.OneOf("response_format", r.format, "json", "text", "srt", "vtt", "verbose_json"),
		jsonio.Within("temperature", &r.Temperature, 0, 1),
	)
}

// prompt has a fixed seed at a temperature of zero, so that one recording always has one transcript.
func (r request) prompt() inference.Prompt {
	p := inference.Prompt{Task: inference.Transcribe, Transcription: &r.Transcription}
	if r.Temperature > 0 {
		p.Seed = rand.Uint64()
	}
	return p
}
