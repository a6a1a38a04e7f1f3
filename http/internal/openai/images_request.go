package openai

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"unicode/utf8"

	"exo/core/inference"
	"exo/http/internal/imageinput"
	"exo/http/internal/jsonio"
)

const (
	maxImagePrompt = 32_000
	maxImages      = 10
	maxPartials    = 10
	maxImageSteps  = 100
	maxAspectRatio = 8
	// Each side is a multiple of tokenPixels.
	tokenPixels, minSide, defaultSide, maxSide = 16, 64, 1024, 2048
)

type imageRequest struct {
	Model          string `json:"model"`
	Prompt         string `json:"prompt"`
	N              *int   `json:"n"`
	Size           string `json:"size"`
	Quality        string `json:"quality"`
	OutputFormat   string `json:"output_format"`
	Compression    *int   `json:"output_compression"`
	ResponseFormat string `json:"response_format"`
	Stream         bool   `json:"stream"`
	StreamFormat   string `json:"stream_format"`
	PartialImages  *int   `json:"partial_images"`
	// InputFidelity is validated and ignored: these models always attend to the whole input image, as
	// "high" asks.
	InputFidelity string          `json:"input_fidelity"`
	Mask          json.RawMessage `json:"mask"`
	Advanced      struct {
		Seed      *int64   `json:"seed"`
		Steps     *int     `json:"num_inference_steps"`
		SyncSteps *int     `json:"num_sync_steps"`
		Guidance  *float64 `json:"guidance"`
		Negative  string   `json:"negative_prompt"`
	} `json:"advanced_params"`

	original imageinput.Image
}

// qualities maps OpenAI's other quality names to low, medium and high.
var qualities = map[string]string{"": "medium", "auto": "medium", "standard": "medium", "hd": "high", "xhigh": "high", "max": "high"}

func (r *imageRequest) prompt() (inference.Prompt, error) {
	value := func(number *int) int { return *cmp.Or(number, new(0)) }
	a := r.Advanced
	d := &inference.ImageRequest{
		Prompt: r.Prompt, Negative: a.Negative, Original: r.original.Data, Count: cmp.Or(value(r.N), 1),
		Quality: cmp.Or(qualities[r.Quality], r.Quality), Format: cmp.Or(r.OutputFormat, "png"),
		Steps: value(a.Steps), SyncSteps: value(a.SyncSteps), Guidance: *cmp.Or(a.Guidance, new(0.0)),
	}
	if r.Compression != nil {
		d.Compression = max(*r.Compression, 1)
	}
	if strings.TrimSpace(r.Prompt) == "" {
		return inference.Prompt{}, jsonio.Invalid("prompt", "is required")
	}
	seed := *cmp.Or(a.Seed, new(int64(rand.Uint32())))
	return inference.Prompt{Task: inference.GenerateImages, Seed: uint64(seed), ImageRequest: d}, cmp.Or(
		checkLength("prompt", r.Prompt),
		readSize(r.Size, d),
		checkAspectRatio(r.original),
		jsonio.Within("n", r.N, 1, maxImages),
		jsonio.OneOf("quality", d.Quality, "low", "medium", "high"),
		jsonio.OneOf("output_format", d.Format, "png", "jpeg", "webp"),
		jsonio.Within("output_compression", r.Compression, 0, 100),
		jsonio.OneOf("response_format", cmp.Or(r.ResponseFormat, "b64_json"), "b64_json", "url"),
		jsonio.OneOf("stream_format", cmp.Or(r.StreamFormat, "exo"), "exo", "openai"),
		jsonio.Within("partial_images", r.PartialImages, 0, maxPartials),
		jsonio.OneOf("input_fidelity", cmp.Or(r.InputFidelity, "low"), "low", "high"),
		jsonio.Unsupported("mask", r.Mask),
		jsonio.Within("advanced_params.seed", a.Seed, 0, math.MaxInt64),
		jsonio.Within("advanced_params.num_inference_steps", a.Steps, 1, maxImageSteps),
		jsonio.Within("advanced_params.num_sync_steps", a.SyncSteps, 1, maxImageSteps),
		jsonio.Within("advanced_params.guidance", a.Guidance, 1, 20),
		checkLength("advanced_params.negative_prompt", a.Negative),
	)
}

func checkLength(field, text string) error {
	if count := utf8.RuneCountInString(text); count > maxImagePrompt {
		return jsonio.Invalid(field, "has %d characters, and the limit is %d", count, maxImagePrompt)
	}
	return nil
}

func checkAspectRatio(original imageinput.Image) error {
	if max(original.Width, original.Height) > maxAspectRatio*min(original.Width, original.Height) {
		return jsonio.Invalid("image", "is %s, and one side may be at most %d times the other", sizeOf(original.Width, original.Height), maxAspectRatio)
	}
	return nil
}

func readSize(size string, d *inference.ImageRequest) error {
	if size == "" || size == "auto" {
		d.Width, d.Height = defaultSide, defaultSide
		return nil
	}
	_, _ = fmt.Sscanf(size, "%dx%d", &d.Width, &d.Height) // The round trip below catches errors.
	fits := func(side int) bool { return side >= minSide && side <= maxSide && side%tokenPixels == 0 }
	if size != sizeOf(d.Width, d.Height) || !fits(d.Width) || !fits(d.Height) {
		return jsonio.Invalid("size", `must be "auto" or like "1024x768", in multiples of %d from %d to %d, not %.40q`, tokenPixels, minSide, maxSide, size)
	}
	return nil
}

func sizeOf(width, height int) string { return fmt.Sprintf("%dx%d", width, height) }
