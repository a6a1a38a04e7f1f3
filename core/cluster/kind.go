package cluster

import (
	"cmp"
	"fmt"
	"strings"
)

// Kind is what a model takes and gives.
type Kind string

// The kinds of model.
const (
	TextModel       Kind = ""
	MultimodalModel Kind = "multimodal" // A text model with a vision tower, which EdgeBytes counts.
	EmbeddingModel  Kind = "embedding"
	Reranker        Kind = "reranker"
	SpeechModel     Kind = "speech" // It turns speech into text.
	ImageGenerator  Kind = "image_generator"
	ImageEditor     Kind = "image_editor"
	// A VisionTower is the encoder of a multimodal model, published by itself. It is downloaded like
	// a model, but cannot be placed.
	VisionTower Kind = "vision_tower"
)

// Diffusion reports whether the model generates or edits images. Its card's layers are then the
// blocks of its transformer, and its edges are the text encoders and the VAE.
func (k Kind) Diffusion() bool { return k == ImageGenerator || k == ImageEditor }

// Generative reports whether the model generates text, and so has a KV cache.
func (k Kind) Generative() bool { return k == TextModel || k == MultimodalModel }

// Pools reports whether the model reduces a text to a vector or a score.
func (k Kind) Pools() bool { return k == EmbeddingModel || k == Reranker }

// Whole reports whether the model always runs on one node. It then keeps no KV cache between steps.
func (k Kind) Whole() bool { return k.Pools() || k == SpeechModel }

// The families of diffusion models, as a card's Family names them.
const (
	FluxSchnell   = "flux-schnell"
	FluxDev       = "flux-dev"
	FluxKontext   = "flux-kontext"
	QwenImage     = "qwen-image"
	QwenImageEdit = "qwen-image-edit"
)

// KindOfFamily returns the kind of a diffusion family, and [TextModel] for any other.
func KindOfFamily(family string) Kind {
	switch family {
	case FluxSchnell, FluxDev, QwenImage:
		return ImageGenerator
	case FluxKontext, QwenImageEdit:
		return ImageEditor
	}
	return TextModel
}

// ImageModelsDisabled explains why nodes without [ImageGenerationFeature] cannot hold a model.
func ImageModelsDisabled(model ModelID) error {
	return fmt.Errorf("%s makes images, which only nodes with --image-models or EXO_ENABLE_IMAGE_MODELS=true do", model)
}

// Format is the file format of a model's weights.
type Format string

// The formats. MLX loads the first, and llama.cpp the second.
const (
	Safetensors Format = ""
	GGUF        Format = "gguf"
)

// Name returns the format as the APIs write it.
func (f Format) Name() string { return cmp.Or(string(f), "safetensors") }

// IsWeights reports whether a file of a model in this format holds weights. A GGUF model has no others.
func (f Format) IsWeights(path string) bool {
	return f == GGUF || strings.HasSuffix(path, ".safetensors")
}

// HasPreflight reports whether the model's small files can be checked before its weights are fetched. Other
// kinds have no tokenizer to check. The check is MLX's, which a GGUF model must not install.
func (c Card) HasPreflight() bool {
	return c.Format != GGUF && (c.Kind.Generative() || c.Kind.Pools())
}

// An Environment is a set of Python packages for runners. A node installs one when a model first needs it.
type Environment string

// The environments.
const (
	TextEnvironment   Environment = ""
	VisionEnvironment Environment = "vision"
	ImageEnvironment  Environment = "images"
	SpeechEnvironment Environment = "speech"
	LlamaEnvironment  Environment = "llama"
)

// Environment returns the one that the model's runners need.
func (c Card) Environment() Environment {
	switch {
	case c.Format == GGUF:
		return LlamaEnvironment
	case c.Kind == MultimodalModel || c.Family == "deepseek_v4": // Only mlx-vlm has the latter.
		return VisionEnvironment
	case c.Kind == SpeechModel:
		return SpeechEnvironment
	case c.Kind.Diffusion():
		return ImageEnvironment
	}
	return TextEnvironment
}
