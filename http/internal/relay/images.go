package relay

import (
	"context"
	"time"

	"exo/core/wire"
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

// readImages gives each image its data. The prompts of one request share theirs, so each is read once.
func (r *Relay) readImages(ctx context.Context, prompts []wire.Prompt) error {
	var unread []*wire.Image
	for _, prompt := range prompts[:min(len(prompts), 1)] {
		for _, message := range prompt.Messages {
			for i := range message.Images {
				unread = append(unread, &message.Images[i])
			}
		}
	}
	if len(unread) > maxImages {
		return jsonio.Invalid(unread[maxImages].Field, "a request may have at most %d images", maxImages)
	}
	ctx, cancel := context.WithTimeout(ctx, allImagesTime)
	defer cancel()
	total, pixels := 0, 0
	for _, image := range unread {
		picture, err := r.Pictures.Read(ctx, image.Field, image.Source)
		if err != nil {
			return err
		}
		if total += len(picture.Data); total > maxImageBytes {
			return jsonio.Invalid(image.Field, "the images of a request may come to at most %d MiB", maxImageBytes>>20)
		}
		if pixels += picture.Width * picture.Height; pixels > maxImagePixels {
			return jsonio.Invalid(image.Field, "the images of a request may come to at most %d million pixels", maxImagePixels/1_000_000)
		}
		*image = wire.Image{At: image.At, Data: picture.Data}
	}
	return nil
}
