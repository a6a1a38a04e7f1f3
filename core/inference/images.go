package inference

// An ImageRequest asks a diffusion model for images. A number that is zero takes the model family's
// default.
type ImageRequest struct {
	Prompt string `cbor:"1,keyasint" json:"prompt"`
	// An edit keeps the aspect ratio of its Original, and takes only the pixel count from these.
	Width  int `cbor:"2,keyasint" json:"width"`
	Height int `cbor:"3,keyasint" json:"height"`
	// Count images are generated, with consecutive seeds.
	Count int `cbor:"4,keyasint" json:"count"`
	// Quality is "low", "medium" or "high", and chooses the Steps.
	Quality string `cbor:"5,keyasint" json:"quality"`
	// Format is "png", "jpeg" or "webp". Compression is the quality of the last two, up to 100.
	Format      string `cbor:"6,keyasint"           json:"format"`
	Compression int    `cbor:"7,keyasint,omitempty" json:"compression,omitempty"`
	// Partials is the number of previews for each image, as far as there are steps for them.
	Partials int    `cbor:"8,keyasint,omitempty"  json:"partials,omitempty"`
	Negative string `cbor:"9,keyasint,omitempty"  json:"negative,omitempty"`
	Steps    int    `cbor:"10,keyasint,omitempty" json:"steps,omitempty"`
	// SyncSteps is how many first steps pass the whole image through a pipeline. Later steps pipeline its
	// patches.
	SyncSteps int     `cbor:"11,keyasint,omitempty" json:"sync_steps,omitempty"`
	Guidance  float64 `cbor:"12,keyasint,omitempty" json:"guidance,omitempty"`
	// Original is the image file to edit.
	Original []byte `cbor:"13,keyasint,omitempty" json:"original,omitempty"`
}

// A GeneratedImage is a finished image, or a preview of one. Its output carries one token, so it has a
// position as text does: it is delivered exactly once, and a retry regenerates only the unfinished image.
type GeneratedImage struct {
	Index int `cbor:"1,keyasint,omitempty" json:"index"`
	// Partial counts the previews from 1 to Partials, and is zero in the finished image.
	Partial  int    `cbor:"2,keyasint,omitempty" json:"partial"`
	Partials int    `cbor:"3,keyasint,omitempty" json:"partials"`
	Width    int    `cbor:"4,keyasint"           json:"width"`
	Height   int    `cbor:"5,keyasint"           json:"height"`
	Data     []byte `cbor:"6,keyasint"           json:"data"`
	// Steps are those of the whole image, and TookUs is the time since the first began.
	Steps  int   `cbor:"7,keyasint,omitempty" json:"steps"`
	TookUs int64 `cbor:"8,keyasint,omitempty" json:"took_us"`
	// These count the transformer's input tokens from the prompt and from the original.
	TextTokens  int `cbor:"9,keyasint,omitempty"  json:"text_tokens"`
	ImageTokens int `cbor:"10,keyasint,omitempty" json:"image_tokens"`
}
