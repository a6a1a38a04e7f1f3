// Package audio speaks OpenAI's Transcriptions and Translations.
package audio

import (
	"net/http"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/openai"
	"exo/http/internal/push"
	"exo/http/internal/relay"
	"exo/http/internal/route"
	"exo/http/internal/sse"
)

// Routes lists what the package serves.
func Routes(r *relay.Relay) []route.Route {
	const post, events = http.MethodPost, sse.ContentType
	return []route.Route{
		{Method: post, Path: "/v1/audio/transcriptions", Serve: handler{r, false}.serve, Streams: events, Summary: "Write down a recording, sent as a multipart form"},
		{Method: post, Path: "/v1/audio/translations", Serve: handler{r, true}.serve, Streams: events, Summary: "Translate a recording into English, sent as a multipart form"},
	}
}

type handler struct {
	relay     *relay.Relay
	translate bool
}

func (h handler) serve(w http.ResponseWriter, r *http.Request) error {
	file, fields, err := readForm(w, r)
	if err != nil {
		return err
	}
	body, err := parse(file, fields)
	if err != nil {
		return err
	}
	body.Translate = h.translate
	job := relay.NewRequest(body.model, body.prompt())
	if body.stream {
		s := &stream{Stream: sse.New(w)}
		return s.end(h.relay.Stream(r.Context(), job, s))
	}
	var t transcript
	if err := h.relay.Run(r.Context(), job, &t); err != nil {
		return err
	}
	const plain = "text/plain; charset=utf-8"
	switch body.format {
	case "json":
		jsonio.Write(w, http.StatusOK, t.brief())
	case "verbose_json":
		jsonio.Write(w, http.StatusOK, t.verbose(body))
	case "text":
		push.New(w, plain).Printf("%s\n", t.text())
	case "srt":
		push.New(w, plain).Printf("%s", t.srt())
	case "vtt":
		push.New(w, "text/vtt; charset=utf-8").Printf("%s", t.vtt())
	}
	return nil
}

// A stream sends each segment once its window is done.
type stream struct {
	*sse.Stream
	text strings.Builder
}

func (s *stream) Take(_ int, output *inference.Output) {
	if output.Transcript == nil {
		return
	}
	for _, segment := range output.Transcript.Segments {
		delta := segment.Text
		if s.text.Len() == 0 {
			delta = strings.TrimLeft(delta, " ")
		}
		s.text.WriteString(delta)
		s.Data(jsonio.Marshal(object{"type": "transcript.text.delta", "delta": delta}))
	}
}

func (s *stream) end(err error) error {
	switch {
	case err == nil:
		s.Data(jsonio.Marshal(object{"type": "transcript.text.done", "text": s.text.String()}))
	case s.Begun():
		s.Data(openai.StreamError(err))
	default:
		return err
	}
	s.Data([]byte("[DONE]"))
	return nil
}
