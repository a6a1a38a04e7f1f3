package dashboard

import (
	"net/http"

	"exo/http/internal/jsonio"
)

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
