package imageinput

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"net/http"
	"strings"
	"testing"

	"exo/http/internal/jsonio"
)

func files(t *testing.T) map[string][]byte {
	drawn := image.NewGray(image.Rect(0, 0, 3, 2))
	var p, j, g bytes.Buffer
	if png.Encode(&p, drawn) != nil || jpeg.Encode(&j, drawn, nil) != nil || gif.Encode(&g, drawn, nil) != nil {
		t.Fatal("cannot encode")
	}
	webp, _ := base64.StdEncoding.DecodeString("UklGRhoAAABXRUJQVlA4TA4AAAAvAkAAAAcQEf0PRET/Aw==") // Go has no encoder.
	return map[string][]byte{"png": p.Bytes(), "jpeg": j.Bytes(), "gif": g.Bytes(), "webp": webp}
}

func TestEachFormatIsRead(t *testing.T) {
	for format, data := range files(t) {
		text := base64.StdEncoding.EncodeToString(data)
		for _, sent := range []string{text, "data:image/anything;base64," + text} {
			got, err := FromBase64("image", sent)
			if err != nil || got.Format != format || got.Width != 3 || got.Height != 2 || !bytes.Equal(got.Data, data) {
				t.Errorf("%s: got %s, %dx%d, %v", format, got.Format, got.Width, got.Height, err)
			}
		}
	}
}

func TestAnAnimatedWebPIsCheckedByItsFirstFrame(t *testing.T) {
	for kind, text := range map[string]string{ // Pillow wrote both, with two frames of 3x2.
		"lossless": "UklGRoQAAABXRUJQVlA4WAoAAAACAAAAAgAAAQAAQU5JTQYAAAAAAAAAAABBTk1GKAAAAAAAAAAAAAIAAAEAAAAAAAJWUDhMDwAAAC8CQAAABxD9j/4HIqL/" +
			"AQBBTk1GKAAAAAAAAAAAAAIAAAEAAAAAAABWUDhMDwAAAC8CQAAABxDR//4HIqL/AQA=",
		"lossy with alpha": "UklGRuQAAABXRUJQVlA4WAoAAAASAAAAAgAAAQAAQU5JTQYAAAAAAAAAAABBTk1GWgAAAAAAAAAAAAIAAAEAAAAAAAJBTFBIBwAAAACAgICAgIAAVlA4IDIA" +
			"AAAwAQCdASoDAAIAAUAmJaAAA3AA/vLrf//5sD/28/8EegH//9Lg//6XB//0uD/0pAAAAEFOTUZWAAAAAAAAAAAAAgAAAQAAAAAAAkFMUEgHAAAAAGRkZGRk" +
			"ZABWUDggLgAAADABAJ0BKgMAAgABQCYloAADcAD++1Xj//9Lg//6XB//0uD/0uD/+tXlV6yroAA=",
	} {
		got, err := FromBase64("image", text)
		if err != nil || got.Width != 3 || got.Height != 2 || base64.StdEncoding.EncodeToString(got.Data) != text {
			t.Fatalf("%s: got %dx%d, %v", kind, got.Width, got.Height, err)
		}
		if _, err := Check("image", got.Data[:80]); err == nil {
			t.Errorf("%s: a frame that is cut short passes", kind)
		}
		got.Data[bytes.Index(got.Data, []byte("ANMF"))+15] = 0xff // The frame's width.
		if _, err := Check("image", got.Data); err == nil || !strings.Contains(err.Error(), "larger than the image") {
			t.Errorf("%s: a frame beyond the canvas gives %v", kind, err)
		}
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	all, encode := files(t), base64.StdEncoding.EncodeToString
	huge := bytes.Clone(all["gif"])
	copy(huge[6:], "\xff\xff\xff\xff")
	for cause, sent := range map[string]string{
		"not a PNG, JPEG":             encode([]byte("<svg/>")),
		"PNG image cannot be decoded": encode(all["png"][:len(all["png"])-20]),
		"65535x65535 pixels":          encode(huge),
		"limit of 20 MiB":             encode(make([]byte, MaxBytes+1)),
		"not valid base64":            "?!",
		"must have the form":          "data:image/png,abc",
	} {
		_, err := FromBase64("image", sent)
		if err == nil || !strings.Contains(err.Error(), cause) || jsonio.AsProblem(err).Status != http.StatusBadRequest {
			t.Errorf("got %v, want a 400 with %q", err, cause)
		}
	}
}
