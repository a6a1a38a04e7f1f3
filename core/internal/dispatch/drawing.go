package dispatch

import (
	"fmt"
	"time"

	"exo/core/wire"
)

const (
	// pictureBytesPerSecond is the slowest link on which a picture is not taken for lost and sent twice.
	pictureBytesPerSecond = 1 << 20
	// resentPictureBytes keeps a message well below its limit, however many pictures are owed.
	resentPictureBytes = wire.MaxMessageBytes / 4
)

// unfit says why a request could never be served, if it or its model has to do with images. It is
// known before gigabytes are loaded, and an earlier release's runner would not understand the job.
func (o *Owner) unfit(r *request, state wire.State, settled bool) string {
	card, shelved := o.peers.Shelved(state, r.Model)
	placed := false
	for _, wish := range state.Wishes() {
		if wish.Card.Model == r.Model {
			card, placed = wish.Card, true
		}
	}
	switch drawing := r.Prompt.Drawing; {
	case !shelved && !placed:
	case drawing == nil && card.Draws() && r.Prompt.Task != wire.Load:
		return fmt.Sprintf("%s makes images, and no text", r.Model)
	case drawing != nil && !card.Draws():
		return fmt.Sprintf("%s does not make images", r.Model)
	case drawing != nil && card.Edits() && drawing.Original == nil:
		return fmt.Sprintf("%s only edits images: give it one", r.Model)
	case drawing != nil && !card.Edits() && drawing.Original != nil:
		return fmt.Sprintf("%s cannot edit images", r.Model)
	case card.Draws() && settled && !placed && !r.sent && !o.someoneDraws(state):
		return wire.ImagesOff(r.Model).Error()
	}
	return ""
}

func (o *Owner) someoneDraws(state wire.State) bool {
	for peer := range o.peers.Members(state) {
		if peer.Reading.Profile.Has(wire.DrawsImages) {
			return true
		}
	}
	return false
}

func pictureBytes(outputs ...wire.Output) (bytes int) {
	for _, output := range outputs {
		if output.Picture != nil {
			bytes += len(output.Picture.Data)
		}
	}
	return bytes
}

// transit is how long the pictures among some outputs may take to arrive.
func transit(outputs []wire.Output) time.Duration {
	return time.Duration(pictureBytes(outputs...)) * time.Second / pictureBytesPerSecond
}

// thatFit returns the first outputs, up to the picture that fills a message. The rest are owed again later.
func thatFit(outputs []wire.Output) []wire.Output {
	bytes := 0
	for i, output := range outputs {
		if bytes += pictureBytes(output); bytes >= resentPictureBytes {
			return outputs[:i+1]
		}
	}
	return outputs
}
