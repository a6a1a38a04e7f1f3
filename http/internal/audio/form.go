package audio

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"exo/http/internal/jsonio"
)

const (
	// maxFileBytes is OpenAI's limit, and fits one message of the mesh.
	maxFileBytes  = 25 << 20
	maxFormBytes  = maxFileBytes + 1<<20
	maxFieldBytes = 16 << 10
	maxParts      = 64
	formTimeout   = 2 * time.Minute
)

var errTooLarge = &jsonio.Problem{
	Status: http.StatusRequestEntityTooLarge, Field: "file",
	Message: fmt.Sprintf("file: is larger than %d MiB; compress it, or send it in parts", maxFileBytes>>20),
}

// readForm goes part by part, because ParseMultipartForm would put a large file on the disk.
func readForm(w http.ResponseWriter, r *http.Request) (file []byte, fields url.Values, _ error) {
	if r.ContentLength > maxFormBytes {
		return nil, nil, errTooLarge
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	parts, err := r.MultipartReader()
	if err != nil {
		return nil, nil, jsonio.Invalid("", "the body must be a multipart form, with the recording as file")
	}
	conn := http.NewResponseController(w)
	_ = conn.SetReadDeadline(time.Now().Add(formTimeout)) // Not every ResponseWriter has deadlines.
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	fields = url.Values{}
	for range maxParts + 1 {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // One that wraps it means that the form is cut short.
			return file, fields, nil
		} else if err != nil {
			return nil, nil, unreadable(err)
		}
		data, err := io.ReadAll(part)
		switch name := strings.TrimSuffix(part.FormName(), "[]"); {
		case err != nil:
			return nil, nil, unreadable(err)
		case name == "file" && len(data) > maxFileBytes:
			return nil, nil, errTooLarge
		case name == "file" && file != nil:
			return nil, nil, jsonio.Invalid("file", "must be one recording, not several")
		case name == "file":
			file = data
		case len(data) > maxFieldBytes:
			return nil, nil, jsonio.Invalid(fmt.Sprintf("%.40s", name), "may have at most %d KiB", maxFieldBytes>>10)
		case len(data) > 0: // Browsers also send blank fields.
			fields.Add(name, strings.ToValidUTF8(string(data), "\ufffd"))
		}
	}
	return nil, nil, jsonio.Invalid("", "the form may have at most %d parts", maxParts)
}

func unreadable(err error) error {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return errTooLarge
	}
	return jsonio.Invalid("", "the form could not be read: %v", err)
}
