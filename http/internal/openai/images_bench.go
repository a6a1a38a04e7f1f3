package openai

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

func (s imageHandler) bench(w http.ResponseWriter, r *http.Request) error {
	c, err := s.accept(w, r)
	if err != nil {
		return err
	}
	stopLogging, began := logPower(s.relay.Node.View), time.Now()
	err = s.relay.Run(r.Context(), c.request, c)
	ended, power := time.Now(), stopLogging()
	if err != nil {
		return err
	}
	reply := c.reply()
	reply["generation_stats"], reply["power_usage"] = c.stats(), withoutPhases(power.usage(began, began, ended))
	jsonio.Write(w, http.StatusOK, reply)
	return nil
}

func (c *imageJob) stats() object {
	var seconds float64
	var last inference.GeneratedImage
	for _, p := range c.images {
		seconds, last = seconds+float64(p.TookUs)/1e6, *p
	}
	return object{
		"seconds_per_step": seconds / float64(max(last.Steps*len(c.images), 1)), "total_generation_time": seconds,
		"num_inference_steps": last.Steps, "num_images": len(c.images), "image_width": last.Width, "image_height": last.Height,
		"peak_memory_usage": object{"inBytes": c.finish.PeakBytes},
	}
}

// withoutPhases nulls the prefill and decode figures, which image generation does not have.
func withoutPhases(usage object) object {
	for _, figures := range append(slices.Clone(usage["nodes"].([]object)), usage) {
		for name := range figures {
			if strings.HasPrefix(name, "prefill_") || strings.HasPrefix(name, "generation_") {
				figures[name] = nil
			}
		}
	}
	return usage
}
