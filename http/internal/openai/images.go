package openai

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"exo/core/inference"
	"exo/http/internal/imagestore"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
	"exo/http/internal/route"
	"exo/http/internal/sse"
)

// An imageHandler serves image generation or image editing.
type imageHandler struct {
	relay *relay.Relay
	store *imagestore.Store
	read  func(http.ResponseWriter, *http.Request) (imageRequest, error)
	// events is the prefix of OpenAI's event names.
	events string
}

func imageRoutes(r *relay.Relay) []route.Route {
	stored := &imagestore.Store{}
	generate, edit := imageHandler{r, stored, readGeneration, "image_generation"}, imageHandler{r, stored, readEdit, "image_edit"}
	const post, events = http.MethodPost, sse.ContentType
	return slices.Concat(stored.Routes(), []route.Route{
		{Method: post, Path: "/v1/images/generations", Serve: generate.generate, Body: imageRequest{}, Streams: events, Summary: "Make images"},
		{Method: post, Path: "/v1/images/edits", Serve: edit.generate, Body: editRequest{}, Streams: events, Summary: "Edit an image, sent in a form or in JSON"},
		{Method: post, Path: "/bench/images/generations", Serve: generate.bench, Body: imageRequest{}, Summary: "Make images, and report the speed"},
		{Method: post, Path: "/bench/images/edits", Serve: edit.bench, Body: editRequest{}, Summary: "Edit an image, and report the speed"},
	})
}

// An imageJob is a request for images, and its results so far.
type imageJob struct {
	imageRequest
	imageHandler
	client  *http.Request
	request relay.Request
	image   *inference.ImageRequest

	images []*inference.GeneratedImage
	finish *inference.Finish
}

func (s imageHandler) accept(w http.ResponseWriter, r *http.Request) (*imageJob, error) {
	body, err := s.read(w, r)
	if err != nil {
		return nil, err
	}
	prompt, err := body.prompt()
	if err != nil {
		return nil, err
	}
	c := &imageJob{imageRequest: body, imageHandler: s, client: r, request: relay.NewRequest(body.Model, prompt), image: prompt.ImageRequest}
	c.request.Fields = map[string]string{"negative_prompt": "advanced_params.negative_prompt"}
	w.Header().Set("X-Request-Id", c.request.ID) // The body has no id, and clients need one to cancel or to find the trace.
	return c, nil
}

func (s imageHandler) generate(w http.ResponseWriter, r *http.Request) error {
	c, err := s.accept(w, r)
	if err != nil {
		return err
	}
	// OpenAI's and Python exo's events give "type" different values, so one stream cannot serve both.
	openAI := c.StreamFormat == "openai" || (c.StreamFormat == "" && strings.Contains(r.UserAgent(), "OpenAI/"))
	if partials := *cmp.Or(c.PartialImages, new(0)); c.Stream && (openAI || partials > 0) {
		c.image.Partials = partials
		stream := &imageStream{Stream: sse.New(w), c: c, openAI: openAI}
		return stream.end(s.relay.Stream(r.Context(), c.request, stream))
	}
	if err := s.relay.Run(r.Context(), c.request, c); err != nil {
		return err
	}
	jsonio.Write(w, http.StatusOK, c.reply())
	return nil
}

func (c *imageJob) Take(_ int, output *inference.Output) {
	if c.finish = output.Finish; output.Image != nil {
		c.images = append(c.images, output.Image)
	}
}

// content returns an image as a URL or in base64. Previews are never stored.
func (c *imageJob) content(p *inference.GeneratedImage) object {
	if c.ResponseFormat == "url" && p.Partial == 0 {
		return object{"url": c.store.Add(c.client, c.image.Format, p.Data)}
	}
	return object{"b64_json": p.Data}
}

func (c *imageJob) reply() object {
	reply := object{"created": time.Now().Unix(), "output_format": c.image.Format, "quality": c.image.Quality, "usage": imageUsage(c.images...)}
	data := []object{}
	for _, p := range c.images {
		content := c.content(p)
		content["revised_prompt"], reply["size"] = nil, sizeOf(p.Width, p.Height)
		data = append(data, content)
	}
	reply["data"] = data
	return reply
}

func imageUsage(images ...*inference.GeneratedImage) object {
	var text, image, output int
	for _, p := range images {
		text, image, output = p.TextTokens, p.ImageTokens, output+(p.Width/tokenPixels)*(p.Height/tokenPixels)
	}
	return object{
		"input_tokens": text + image, "input_tokens_details": object{"text_tokens": text, "image_tokens": image},
		"output_tokens": output, "total_tokens": text + image + output,
	}
}

// An imageStream sends images as they are generated, in OpenAI's events or Python exo's.
type imageStream struct {
	*sse.Stream
	c      *imageJob
	openAI bool
}

func (s *imageStream) Take(_ int, output *inference.Output) {
	switch p := output.Image; {
	case output.Prefill != nil:
		s.Comment("image_progress", jsonio.Marshal(object{"steps_done": output.Prefill.Done, "total_steps": output.Prefill.Total}))
	case p == nil:
	case s.openAI:
		s.event(p)
	default:
		chunk := object{"type": "final", "image_index": p.Index, "format": s.c.image.Format, "data": s.c.content(p)}
		if p.Partial > 0 {
			chunk["type"], chunk["partial_index"], chunk["total_partials"] = "partial", p.Partial-1, p.Partials
		}
		s.Data(jsonio.Marshal(chunk))
	}
}

func (s *imageStream) event(p *inference.GeneratedImage) {
	event := object{
		"b64_json": p.Data, "created_at": time.Now().Unix(), "size": sizeOf(p.Width, p.Height), "image_index": p.Index,
		"background": "opaque", "quality": s.c.image.Quality, "output_format": s.c.image.Format,
	}
	if p.Partial > 0 {
		event["partial_image_index"] = p.Partial - 1
		s.Event(s.c.events+".partial_image", event)
		return
	}
	event["usage"] = imageUsage(p)
	s.Event(s.c.events+".completed", event)
}

// end finishes the stream, with any error. If the stream has not begun, it returns the error instead.
func (s *imageStream) end(err error) error {
	if err != nil && !s.Begun() {
		return err
	}
	if err != nil {
		s.Data(jsonio.Marshal(object{"error": errorBody(jsonio.AsProblem(err))}))
	}
	if !s.openAI {
		s.Data([]byte("[DONE]"))
	}
	return nil
}
