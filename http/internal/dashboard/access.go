package dashboard

import (
	"net/http"

	"github.com/skip2/go-qrcode"

	"exo/http/internal/jsonio"
	"exo/http/overview"
)

func (d *Dashboard) keys(*http.Request) ([]overview.Key, error) {
	return overview.Keys(d.cluster.Node.View()), nil
}

const png = "image/png"

// qrCode takes its text in the body, since it contains an API key.
func qrCode(w http.ResponseWriter, r *http.Request) error {
	var body struct {
		Text string `json:"text"`
	}
	if err := jsonio.Read(w, r, &body); err != nil {
		return err
	}
	const pixels = 512
	image, err := qrcode.Encode(body.Text, qrcode.Medium, pixels)
	if err != nil {
		return jsonio.Invalid("text", "%v", err)
	}
	send(w, r, png, image)
	return nil
}
