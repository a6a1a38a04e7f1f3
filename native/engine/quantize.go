package engine

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"exo/core/cluster"
)

// CheckQuantizable says why [Engine.Quantize] cannot take a model.
func CheckQuantizable(card cluster.Card) error {
	switch {
	case card.Format == cluster.GGUF:
		return fmt.Errorf("%s is a GGUF model: pull another of its tags, such as Q4_K_M", card.Model)
	case card.Kind == cluster.LoRAAdapter:
		return fmt.Errorf("%s is a LoRA adapter: quantize its base, and ask for COPY+ADAPTER", card.Model)
	case !card.Kind.Generative():
		return fmt.Errorf("%s generates no text, and only such models are quantized", card.Model)
	case !slices.Contains([]string{"", "bf16", "fp16", "fp32"}, card.Quantization):
		return fmt.Errorf("%s is quantized already (%s): start from a copy at 16 bits", card.Model, card.Quantization)
	}
	return CheckLoadable(cluster.CatalogEntry{Card: card})
}

// Quantize writes a copy of a model into an empty folder, with so many bits a weight.
func (e *Engine) Quantize(ctx context.Context, model cluster.LocalModel, dir string, bits, group int) error {
	environment, venv := model.Card.Environment(), e.paths().venv
	if err := e.PrepareFor(ctx, environment); err != nil {
		return err
	}
	if environment != cluster.TextEnvironment {
		venv = e.venvOf(environment)
	}
	args := []string{"exo_runner.engines.mlx.quantize", model.Dir, dir, strconv.Itoa(bits), strconv.Itoa(group), string(model.Card.Kind)}
	if _, err := run(ctx, e.moduleIn(venv, args...)); err != nil {
		return fmt.Errorf("cannot quantize %s: %w", model.Card.Model, err)
	}
	return nil
}
