package http

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"mime/multipart"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/core/inference"
)

func imageModel() *fakeNode {
	picture := func(partial int, data string) inference.Output {
		return inference.Output{Tokens: []int32{0}, Image: &inference.GeneratedImage{
			Partial: partial, Partials: 1, Width: 64, Height: 32, Data: []byte(data), Steps: 4, TookUs: 2e6, TextTokens: 5,
		}}
	}
	return &fakeNode{outputs: []inference.Output{
		{Prefill: &inference.Prefill{Total: 4}}, picture(1, "dim"), picture(0, "fin"), {Finish: &inference.Finish{Reason: inference.Stopped, PeakBytes: 9}},
	}}
}

func dataLines(stream string) (lines []string) {
	for line := range strings.Lines(stream) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			lines = append(lines, strings.TrimSpace(data))
		}
	}
	return lines
}

func TestImagesStreamInTheShapeThatTheirClientKnows(t *testing.T) {
	const body = `{"model": "m", "prompt": "a cat", "stream": true, "partial_images": 1, "response_format": "url"}`
	lines := dataLines(imageModel().call(t, "POST", "/v1/images/generations", body, 200))
	if len(lines) != 3 || lines[2] != "[DONE]" || !strings.HasPrefix(at(t, lines[1], "data.url").(string), "http://localhost:52415/v1/images/") {
		t.Fatalf("got %q", lines)
	}
	wantJSON(t, lines[0], "", `{"type": "partial", "image_index": 0, "partial_index": 0, "total_partials": 1, "format": "png", "data": {"b64_json": "ZGlt"}}`)

	request := localRequest("POST", "/v1/images/generations", body)
	request.Header.Set("User-Agent", "AsyncOpenAI/Python 3")
	lines = dataLines(imageModel().serve(request).Body.String())
	wantJSON(t, lines[0], "type", `"image_generation.partial_image"`, "partial_image_index", "0", "size", `"64x32"`)
	wantJSON(t, lines[1], "type", `"image_generation.completed"`, "b64_json", `"Zmlu"`, "usage.total_tokens", "13")

	failing := imageModel()
	failing.outputs, failing.err = failing.outputs[:2], &cluster.StatusError{Code: cluster.Unavailable, Reason: "parked"}
	wantJSON(t, dataLines(failing.call(t, "POST", "/v1/images/generations", body, 200))[1], "error.type", `"server_error"`)
}

func TestImageBenchNeverStreams(t *testing.T) {
	node := imageModel()
	node.outputs = node.outputs[2:]
	wantJSON(t, node.call(t, "POST", "/bench/images/generations", `{"model": "m", "prompt": "a", "stream": true, "partial_images": 2}`, 200),
		"data", `[{"b64_json": "Zmlu", "revised_prompt": null}]`, "power_usage.prefill_seconds", "null", "generation_stats", `{
		"seconds_per_step": 0.5, "total_generation_time": 2, "num_inference_steps": 4, "num_images": 1,
		"image_width": 64, "image_height": 32, "peak_memory_usage": {"inBytes": 9}}`)
	if got, want := *node.requests[0].Prompt.ImageRequest, (inference.ImageRequest{Prompt: "a", Width: 1024, Height: 1024, Count: 1, Quality: "medium", Format: "png"}); !reflect.DeepEqual(got, want) {
		t.Errorf("the runner is asked for %+v", got)
	}
}

func TestBadImageRequestsNameTheirField(t *testing.T) {
	for field, wrong := range map[string]string{
		"prompt": `"prompt": " "`, "size": `"size": "100x100"`, "n": `"n": 11`, "quality": `"quality": "best"`,
		"output_format": `"output_format": "svg"`, "partial_images": `"partial_images": -1`,
		"advanced_params.guidance": `"advanced_params": {"guidance": 0}`, "advanced_params.seed": `"advanced_params": {"seed": "one"}`,
	} {
		reply := imageModel().call(t, "POST", "/v1/images/generations", `{"model": "m", "prompt": "a", `+wrong+`}`, 400)
		wantJSON(t, reply, "error.param", `"`+field+`"`)
	}
}

func (n *fakeNode) edit(namesAndValues ...string) *httptest.ResponseRecorder {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for i := 0; i < len(namesAndValues); i += 2 {
		_ = form.WriteField(namesAndValues[i], namesAndValues[i+1]) // A buffer cannot fail.
	}
	_ = form.WriteField("model", "m")
	_ = form.WriteField("prompt", "12")
	_ = form.Close()
	request := localRequest("POST", "/v1/images/edits", body.String())
	request.Header.Set("Content-Type", form.FormDataContentType())
	return n.serve(request)
}

func TestAnEditComesAsAFormOrAsJSON(t *testing.T) {
	blank := func(width int) string {
		var file bytes.Buffer
		if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, width, 2))); err != nil {
			t.Fatal(err)
		}
		return file.String()
	}
	node, original := imageModel(), blank(16)
	node.edit("image", original, "n", "2", "advanced_params", `{"seed": 3, "negative_prompt": "7"}`)
	node.edit("image[]", original, "n", "2", "advanced_params[seed]", "3", "advanced_params[negative_prompt]", "7",
		"advanced_params[guidance]", "", "input_fidelity", "high")
	node.call(t, "POST", "/v1/images/edits", `{"model": "m", "prompt": "12", "n": 2, "advanced_params": {"seed": 3, "negative_prompt": "7"},
		"images": [{"image_url": "data:image/png;base64,`+base64.StdEncoding.EncodeToString([]byte(original))+`"}]}`, 200)
	want := inference.Prompt{Task: inference.GenerateImages, Seed: 3, ImageRequest: &inference.ImageRequest{
		Prompt: "12", Negative: "7", Width: 1024, Height: 1024, Count: 2, Quality: "medium", Format: "png", Original: []byte(original),
	}}
	for i := range 3 {
		got := node.requests[i].Prompt
		if got.Caller, got.Group = "", ""; !reflect.DeepEqual(got, want) {
			t.Errorf("request %d asks for %+v", i, got.ImageRequest)
		}
	}
	for cause, fields := range map[string][]string{
		"one file, not 0":                    {},
		"one file, not 2":                    {"image[]", original, "image[]", original},
		"cannot be decoded":                  {"image", original[:40]},
		"limit of 20 MiB":                    {"image", strings.Repeat("x", 22<<20)},
		"at most 8 times the other":          {"image", blank(17)},
		"input_fidelity: must be":            {"image", original, "input_fidelity", "some"},
		"mask: is not supported":             {"image", original, "mask", original},
		"size: must be":                      {"image", original, "size", "huge"},
		"advanced_params: must be an object": {"image", original, "advanced_params", "{seed"},
	} {
		if reply := node.edit(fields...); reply.Code != 400 || !strings.Contains(reply.Body.String(), cause) {
			t.Errorf("got %d %s, want %q", reply.Code, reply.Body, cause)
		}
	}
}
