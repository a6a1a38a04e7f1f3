package openai

import (
	"time"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/sse"
)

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
