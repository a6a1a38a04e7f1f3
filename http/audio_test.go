package http

import (
	"bytes"
	"mime/multipart"
	"strconv"
	"strings"
	"testing"

	"exo/core/inference"
)

const transcriptions = "/v1/audio/transcriptions"

func transcribing() *fakeNode {
	window := func(s inference.Segment) inference.Output {
		return inference.Output{Tokens: []int32{1}, Transcript: &inference.Transcript{Language: "german", DurationMs: 3_725_100, Segments: []inference.Segment{s}}}
	}
	return &fakeNode{outputs: []inference.Output{
		{Prefill: &inference.Prefill{}},
		window(inference.Segment{EndMs: 1500, Text: " Guten Tag.", Words: []inference.Word{{StartMs: 20, EndMs: 400, Text: "Guten"}}}),
		window(inference.Segment{StartMs: 3_723_040, EndMs: 3_725_000, Text: " A <b>\n\n--> C"}),
		{Finish: &inference.Finish{Reason: inference.Stopped}},
	}}
}

// upload sends a form of a model, and of names with their values. It wants a status, and returns the body.
func (n *fakeNode) upload(t *testing.T, path string, status int, fields ...string) string {
	t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for fields = append(fields, "model", "m"); len(fields) > 0; fields = fields[2:] {
		_ = form.WriteField(fields[0], fields[1])
	}
	_ = form.Close()
	request := localRequest("POST", path, body.String())
	request.Header.Set("Content-Type", form.FormDataContentType())
	reply := n.serve(request)
	if reply.Code != status {
		t.Fatalf("got %d %s, want %d", reply.Code, reply.Body, status)
	}
	return reply.Body.String()
}

func TestATranscriptInEachFormat(t *testing.T) {
	node := transcribing()
	const text = "Guten Tag. A <b>\n\n--> C"
	wantJSON(t, node.upload(t, transcriptions, 200, "file", "sound"), "text", strconv.Quote(text), "usage", `{"type": "duration", "seconds": 3726}`)
	wantEqual(t, *node.prompt().Transcription, inference.Transcription{Audio: []byte("sound")})
	for format, want := range map[string]string{
		"text": text + "\n",
		"srt":  "1\n00:00:00,000 --> 00:00:01,500\nGuten Tag.\n\n2\n01:02:03,040 --> 01:02:05,000\nA <b> -> C\n\n",
		"vtt":  "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\nGuten Tag.\n\n01:02:03.040 --> 01:02:05.000\nA &lt;b&gt; --&gt; C\n\n",
	} {
		wantEqual(t, node.upload(t, transcriptions, 200, "file", "sound", "response_format", format), want)
	}

	verbose := []string{"file", "sound", "response_format", "verbose_json", "timestamp_granularities[]", "word", "language", "de", "prompt", "p", "temperature", "0.5"}
	wantJSON(t, node.upload(t, transcriptions, 200, verbose...),
		"language", `"german"`, "duration", "3725.1", "segments.1.id", "1", "segments.1.start", "3723.04", "words", `[{"word": "Guten", "start": 0.02, "end": 0.4}]`)
	wantJSON(t, node.upload(t, "/v1/audio/translations", 200, verbose...), "task", `"translate"`, "language", `"english"`)
	wantEqual(t, *node.prompt().Transcription, inference.Transcription{Audio: []byte("sound"), Language: "de", Translate: true, Prompt: "p", Temperature: 0.5, Words: true})
}

func TestAStreamedTranscriptEndsWithItsTextOrAnError(t *testing.T) {
	node := transcribing()
	stream := node.upload(t, transcriptions, 200, "file", "sound", "stream", "true")
	if !strings.Contains(stream, `{"delta":"Guten Tag.","type":"transcript.text.delta"}`) || !strings.Contains(stream, `C","type":"transcript.text.done"}`) {
		t.Errorf("got %s", stream)
	}
	node.outputs[3].Finish = &inference.Finish{Reason: inference.Errored, Error: "it broke"}
	if stream := node.upload(t, transcriptions, 200, "file", "sound", "stream", "true"); !strings.Contains(stream, "it broke") || strings.Contains(stream, "text.done") {
		t.Errorf("got %s", stream)
	}
}

func TestABadUploadReachesNoModel(t *testing.T) {
	node := transcribing()
	for _, field := range [][]string{
		{"file", "again"}, {"temperature", "NaN"}, {"temperature", "2"}, {"response_format", "diarized_json"}, {"stream", "maybe"}, {"include", "logprobs"},
		{"timestamp_granularities", "word"}, {"timestamp_granularities", "letter"}, {"stream", "true", "response_format", "srt"}, {"prompt", strings.Repeat("p", 16<<10+1)},
	} {
		wantJSON(t, node.upload(t, transcriptions, 400, append(field, "file", "sound")...), "error.param", strconv.Quote(field[0]))
	}
	wantJSON(t, node.upload(t, transcriptions, 400), "error.param", `"file"`)
	for _, size := range []int{25<<20 + 1, 27 << 20} {
		wantJSON(t, node.upload(t, transcriptions, 413, "file", strings.Repeat("x", size)), "error.param", `"file"`)
	}
	node.call(t, "POST", transcriptions, `{"model": "m"}`, 400)
	wantEqual(t, len(node.requests), 0)
}
