package pdftext

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/ledongthuc/pdf"
)

const (
	maxPages      = 20
	maxCharacters = 100_000
)

var ligatures = strings.NewReplacer("ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬃ", "ffi", "ﬄ", "ffl")

func extract(document []byte) (text string, err error) {
	defer func() {
		if recover() != nil { // That is how the library reports much damage.
			text, err = "", errors.New("it is damaged, or of a kind that exo cannot read")
		}
	}()
	// The library refuses version 2.0 by its number alone.
	if bytes.HasPrefix(document, []byte("%PDF-2.0")) {
		copy(document, "%PDF-1.7")
	}
	reader, err := pdf.NewReader(bytes.NewReader(document), int64(len(document)))
	if errors.Is(err, pdf.ErrInvalidPassword) {
		return "", errors.New("it needs a password")
	} else if err != nil {
		return "", fmt.Errorf("it is damaged, or of a kind that exo cannot read: %.200w", err)
	}
	var pages []string
	fonts := map[string]*font{}
	for number := 1; number <= min(reader.NumPage(), maxPages); number++ {
		pages = append(pages, transcribe(reader.Page(number), fonts))
	}
	text = strings.TrimSpace(ligatures.Replace(strings.Join(pages, "\n\n")))
	switch characters := []rune(text); {
	case text == "":
		return "", errors.New("it has no text, and may be a scan")
	case strings.Count(text, "\ufffd") > len(characters)/2:
		return "", errors.New("its fonts do not say which letters they draw")
	case len(characters) > maxCharacters:
		return fmt.Sprintf("%s\n\n[Only the first %d characters were read.]", string(characters[:maxCharacters]), maxCharacters), nil
	case reader.NumPage() > maxPages:
		return fmt.Sprintf("%s\n\n[Only the first %d of %d pages were read.]", text, maxPages, reader.NumPage()), nil
	}
	return text, nil
}
