package inspect

import (
	"cmp"

	"exo/core/cluster"
	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

const whisper = "whisper"

// describeSpeech takes a configuration with the keys of Transformers, or with OpenAI's as MLX keeps them. The
// runner brings its own tokenizer.
func (c modelConfig) describeSpeech(src Source) (cluster.Card, error) {
	weights, err := findWeights(src)
	if err != nil {
		return cluster.Card{}, err
	}
	sizes, err := sumTensors(src, weights)
	if err != nil {
		return cluster.Card{}, err
	}
	card := cluster.Card{
		Model: src.ID, Revision: src.Revision, Kind: cluster.SpeechModel, Family: whisper, Bytes: manifest.TotalSize(weights),
		DType: sizes.dtype(), Quantization: cmp.Or(c.quantization(), dtypeLabels[sizes.dtype()]),
		Layers:     c.count("encoder_layers", "n_audio_layer") + c.count("decoder_layers", "n_text_layer"),
		HiddenSize: c.count("d_model", "n_audio_state"), ContextLength: c.count("max_target_positions", "n_text_ctx"),
	}
	if err := card.Check(); err != nil {
		return cluster.Card{}, layout.Unknown("%v: check its %s", err, layout.ConfigFile)
	}
	return card, nil
}
