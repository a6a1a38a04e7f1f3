package openai

import (
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"time"

	"exo/http/internal/imageinput"
	"exo/http/internal/jsonio"
)

const (
	maxFormBytes = imageinput.MaxBytes + 1<<20
	formTimeout  = 2 * time.Minute
)

// editRequest is an edit in JSON, which has its image as a data URL.
type editRequest struct {
	imageRequest
	Images []struct {
		URL string `json:"image_url"`
	} `json:"images"`
}

func readGeneration(w http.ResponseWriter, r *http.Request) (request imageRequest, err error) {
	err = jsonio.Read(w, r, &request)
	return request, err
}

func readEdit(w http.ResponseWriter, r *http.Request) (imageRequest, error) {
	if !strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "multipart/") {
		return readEditJSON(w, r)
	}
	if r.ContentLength > maxFormBytes {
		return imageRequest{}, imageinput.TooLarge("image")
	}
	conn := http.NewResponseController(w)
	_ = conn.SetReadDeadline(time.Now().Add(formTimeout)) // Not every ResponseWriter has deadlines.
	defer func() { _ = conn.SetReadDeadline(time.Time{}) }()
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	// Part by part, because ParseMultipartForm would put a large file on the disk.
	parts, err := r.MultipartReader()
	if err != nil {
		return imageRequest{}, unreadableForm(err)
	}
	return readForm(parts)
}

func readEditJSON(w http.ResponseWriter, r *http.Request) (imageRequest, error) {
	var edit editRequest
	if err := jsonio.Read(w, r, &edit); err != nil {
		return imageRequest{}, err
	}
	if len(edit.Images) != 1 || !strings.HasPrefix(edit.Images[0].URL, "data:") {
		return imageRequest{}, jsonio.Invalid("images", "must have one image_url, a data URL; or send a multipart form with the file as image")
	}
	var err error
	edit.original, err = imageinput.FromBase64("images[0].image_url", edit.Images[0].URL)
	return edit.imageRequest, err
}

// readForm converts the form to a JSON request, so that both are validated the same way.
func readForm(parts *multipart.Reader) (request imageRequest, _ error) {
	fields, advanced := object{}, object{}
	var images [][]byte
	for {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // One that wraps it means that the form is cut short.
			break
		} else if err != nil {
			return request, unreadableForm(err)
		}
		data, err := io.ReadAll(part)
		if err != nil {
			return request, unreadableForm(err)
		}
		name := part.FormName()
		switch inner, nested := strings.CutPrefix(name, "advanced_params["); {
		case name == "image" || name == "image[]":
			images = append(images, data)
		case len(data) == 0: // Browsers also send blank fields.
		case nested: // OpenAI's SDKs encode an object this way.
			inner = strings.TrimSuffix(inner, "]")
			advanced[inner], fields["advanced_params"] = formValue(inner, data), advanced
		default:
			fields[name] = formValue(name, data)
		}
	}
	if len(images) != 1 {
		return request, jsonio.Invalid("image", "must be one file, not %d", len(images))
	}
	if err := jsonio.Decode(jsonio.Marshal(fields), "", &request); err != nil {
		return request, err
	}
	var err error
	request.original, err = imageinput.Check("image", images[0])
	return request, err
}

var formLiterals = []string{
	"n", "output_compression", "partial_images", "advanced_params", "seed", "num_inference_steps", "num_sync_steps", "guidance",
}

func formValue(name string, data []byte) any {
	switch {
	case name == "stream":
		return slices.Contains([]string{"true", "1", "yes"}, strings.ToLower(string(data)))
	case name == "mask":
		return true // Masks are rejected, so the content does not matter.
	case slices.Contains(formLiterals, name) && json.Valid(data):
		return json.RawMessage(data)
	}
	return string(data)
}

func unreadableForm(err error) error {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return imageinput.TooLarge("image")
	}
	return jsonio.Invalid("", "the form could not be read: %v", err)
}
