package http

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"reflect"
	"strings"
	"testing"

	"exo/core/inference"
)

func greyPNG(t *testing.T, width, height int) (data []byte, text string) {
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, width, height))); err != nil {
		t.Fatal(err)
	}
	return file.Bytes(), base64.StdEncoding.EncodeToString(file.Bytes())
}

func TestImagesKeepTheirOrderInEveryDialect(t *testing.T) {
	one, first := greyPNG(t, 1, 1)
	two, second := greyPNG(t, 2, 1)
	fill := strings.NewReplacer("ONE", first, "TWO", second, "MODEL", `"model": "org/model", "max_tokens": 1, "stream": false`).Replace
	between := inference.ChatMessage{Role: "user", Content: "é\nb", Images: []inference.Image{{At: 0, Data: one}, {At: 4, Data: two}}}
	before := inference.ChatMessage{Role: "user", Content: "a", Images: []inference.Image{{Data: one}, {Data: two}}}
	result := inference.ChatMessage{Role: "tool", CallID: "c", Content: "Error: ", Images: []inference.Image{{At: 7, Data: one}}}
	for _, c := range []struct {
		path, body string
		want       inference.ChatMessage
	}{
		{chatPath, `{MODEL, "n": 2, "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,ONE"}},
			{"type": "text", "text": "é"}, {"type": "text", "text": "b"}, {"type": "image_url", "image_url": "TWO"}]}]}`, between},
		{"/v1/responses", `{MODEL, "input": [{"role": "user", "content": [{"type": "input_image", "image_url": "data:image/png;base64,ONE"},
			{"type": "input_text", "text": "é\nb"}, {"type": "input_image", "image_url": "data:image/jpeg;base64,TWO"}]}]}`, between},
		{messagesPath, `{MODEL, "messages": [{"role": "user", "content": [{"type": "image", "source": {"type": "base64", "data": "ONE"}},
			{"type": "text", "text": "é\nb"}, {"type": "image", "source": {"type": "url", "url": "data:image/png;base64,TWO"}}]}]}`, between},
		{messagesPath, `{MODEL, "messages": [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "is_error": true,
			"content": [{"type": "image", "source": {"type": "base64", "data": "ONE"}}]}]}]}`, result},
		{"/v1/responses", `{MODEL, "input": [{"type": "computer_call_output", "call_id": "c",
			"output": {"type": "computer_screenshot", "image_url": "data:image/png;base64,ONE"}}]}`,
			inference.ChatMessage{Role: "tool", CallID: "c", Images: []inference.Image{{Data: one}}}},
		{"/api/chat", `{MODEL, "messages": [{"role": "user", "content": "a", "images": ["ONE", "TWO"]}]}`, before},
		{"/api/generate", `{MODEL, "prompt": "a", "images": ["ONE", "TWO"]}`, before},
	} {
		node := answering()
		node.call(t, "POST", c.path, fill(c.body), 200)
		for _, request := range node.requests {
			if got := request.Prompt.Messages; !reflect.DeepEqual(got, []inference.ChatMessage{c.want}) {
				t.Errorf("%s: got %+v", c.path, got)
			}
		}
	}
}

func TestAnImageThatCannotBeUsedIsNamedAndNothingRuns(t *testing.T) {
	data, good := greyPNG(t, 1, 1)
	_, vast := greyPNG(t, 7000, 7000)
	with := func(role string, urls ...string) string {
		var parts []string
		for _, url := range urls {
			parts = append(parts, `{"type": "image_url", "image_url": {"url": "`+url+`"}}`)
		}
		return `{"model": "org/model", "messages": [{"role": "` + role + `", "content": [` + strings.Join(parts, ",") + `]}]}`
	}
	for want, body := range map[string]string{
		"content[1].image_url: the PNG image cannot": with("user", good, base64.StdEncoding.EncodeToString(data[:len(data)-20])),
		"content[0].image_url: must be an image's":   with("user", ""),
		"only users and tools":                       with("system", good),
		"at most 64 images":                          with("user", strings.Fields(strings.Repeat(good+" ", 65))...),
		"at most 250 million pixels":                 with("user", vast, vast, vast, vast, vast, vast),
	} {
		node := answering()
		if reply := node.call(t, "POST", chatPath, body, 400); !strings.Contains(at(t, reply, "error.message").(string), want) || len(node.requests) > 0 {
			t.Errorf("want %s, got %s", want, reply)
		}
	}
}
