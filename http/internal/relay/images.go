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
	// maxImageBytes leaves space for the longest prompt text in one mesh message.
	maxImageBytes = 15 << 20
	// maxImagePixels bounds how long decoding stalls the runner's other requests. The byte limit does not,
	// since a huge blank image compresses to almost nothing.
	maxImagePixels = 250_000_000
	imagesTimeout  = time.Minute
)

// readImages fetches and validates each image, once: a request's prompts share their messages. A bad image
// is an error in the last user turn, and is dropped elsewhere. It starts from the latest message, so a long
// conversation loses its oldest images to the limits.
func (r *Relay) readImages(ctx context.Context, prompts []inference.Prompt) error {
	ctx, cancel := context.WithTimeout(ctx, imagesTimeout)
	defer cancel()
	var used imageBudget
	for _, prompt := range prompts[:min(len(prompts), 1)] {
		lastUserTurn := prompt.LastUserTurn()
		for i, message := range slices.Backward(prompt.Messages) {
			for j, image := range message.Images {
				data, err := r.readImage(ctx, image, &used)
				if err != nil && i == lastUserTurn {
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
	file, err := r.Images.Read(ctx, image.Field, image.Source)
	if err != nil {
		return nil, err
	}
	if used.bytes += len(file.Data); used.bytes > maxImageBytes {
		return nil, jsonio.Invalid(image.Field, "the images of a request may come to at most %d MiB", maxImageBytes>>20)
	}
	if used.pixels += file.Width * file.Height; used.pixels > maxImagePixels {
		return nil, jsonio.Invalid(image.Field, "the images of a request may come to at most %d million pixels", maxImagePixels/1_000_000)
	}
	return file.Data, nil
}
