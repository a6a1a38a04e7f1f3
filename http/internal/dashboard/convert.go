package dashboard

import (
	"net/http"

	"github.com/skip2/go-qrcode"

	"exo/http/internal/jsonio"
	"exo/http/internal/markdown"
)

const png = "image/png"

type textRequest struct {
	Text string `json:"text"`
}

func renderMarkdown(w http.ResponseWriter, r *http.Request, body textRequest) error {
	send(w, r, "text/html", []byte(markdown.Render(body.Text)))
	return nil
}

// qrCode takes its text in the body, since it contains an API key.
func qrCode(w http.ResponseWriter, r *http.Request, body textRequest) error {
	const pixels = 512
	image, err := qrcode.Encode(body.Text, qrcode.Medium, pixels)
	if err != nil {
		return jsonio.Invalid("text", "%v", err)
	}
	send(w, r, png, image)
	return nil
}

func (d *Dashboard) pdfText(w http.ResponseWriter, r *http.Request) error {
	document, err := jsonio.ReadBytes(w, r)
	if err != nil {
		return err
	}
	text, err := d.ReadPDF(r.Context(), document)
	if err != nil {
		return jsonio.Invalid("", "%v", err)
	}
	send(w, r, "text/plain", []byte(text))
	return nil
}
