package relay

import (
	"context"
	"slices"
	"time"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

const (
	maxImages = 64
	// maxImageBytes leaves room for the longest text in one message between nodes.
	maxImageBytes = 15 << 20
	// maxImagePixels bounds the time that a runner's streams wait while it decodes. A blank image of
	// any size has few bytes.
	maxImagePixels = 250_000_000
	allImagesTime  = time.Minute
)

// readImages gives each image its data. The prompts of one request share their messages, so each is
// read once. One that cannot be read is left out, unless it is in [wire.Prompt.Question]. The latest
// come first, so it is the oldest that a long conversation loses to the limits.
func (r *Relay) readImages(ctx context.Context, prompts []inference.Prompt) error {
	ctx, cancel := context.WithTimeout(ctx, allImagesTime)
	defer cancel()
	var used imageBudget
	for _, prompt := range prompts[:min(len(prompts), 1)] {
		question := prompt.LastUserTurn()
		for i, message := range slices.Backward(prompt.Messages) {
			for j, image := range message.Images {
				data, err := r.readImage(ctx, image, &used)
				if err != nil && i == question {
					return err
				}
				message.Images[j] = inference.Image{At: image.At, Data: data}
			}
			prompt.Messages[i] = message.Without(func(image inference.Image) bool { return image.Data == nil })
		}
	}
	return nil
}

type imageBudget struct{ images, bytes, pixels int }

func (r *Relay) readImage(ctx context.Context, image inference.Image, used *imageBudget) ([]byte, error) {
	if image.Unreadable != "" {
		return nil, jsonio.Invalid(image.Field, "%s", image.Unreadable)
	}
	if used.images++; used.images > maxImages {
		return nil, jsonio.Invalid(image.Field, "a request may have at most %d images", maxImages)
	}
	picture, err := r.Pictures.Read(ctx, image.Field, image.Source)
	if err != nil {
		return nil, err
	}
	if used.bytes += len(picture.Data); used.bytes > maxImageBytes {
		return nil, jsonio.Invalid(image.Field, "the images of a request may come to at most %d MiB", maxImageBytes>>20)
	}
	if used.pixels += picture.Width * picture.Height; used.pixels > maxImagePixels {
		return nil, jsonio.Invalid(image.Field, "the images of a request may come to at most %d million pixels", maxImagePixels/1_000_000)
	}
	return picture.Data, nil
}
