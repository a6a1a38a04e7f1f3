package pdftext

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/klippa-app/go-pdfium"
	pdfiumerrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
)

const (
	maxPages      = 20
	maxCharacters = 100_000
)

var errDamaged = errors.New("it is damaged, or of a kind that exo cannot read")

// plain normalizes PDFium's line endings, and drops its soft hyphen marks.
var plain = strings.NewReplacer("\r\n", "\n", "\r", "", "\x02", "", "\ufffe", "")

func extract(reader pdfium.Pdfium, document []byte) (string, error) {
	opened, err := reader.OpenDocument(&requests.OpenDocument{File: &document})
	if errors.Is(err, pdfiumerrors.ErrPassword) {
		return "", errors.New("it needs a password")
	} else if err != nil {
		return "", errDamaged
	}
	count, err := reader.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: opened.Document})
	if err != nil {
		return "", errDamaged
	}
	var pages []string
	var unmapped int
	for index := range min(count.PageCount, maxPages) {
		text, n, err := readPage(reader, requests.Page{ByIndex: &requests.PageByIndex{Document: opened.Document, Index: index}})
		if err != nil {
			return "", errDamaged
		}
		pages, unmapped = append(pages, text), unmapped+n
	}
	text := strings.TrimSpace(plain.Replace(strings.Join(pages, "\n\n")))
	switch characters := []rune(text); {
	case unmapped > len(characters)/2:
		return "", errors.New("its fonts do not say which letters they draw")
	case text == "":
		return "", errors.New("it has no text, and may be a scan")
	case len(characters) > maxCharacters:
		return fmt.Sprintf("%s\n\n[Only the first %d characters were read.]", string(characters[:maxCharacters]), maxCharacters), nil
	case count.PageCount > maxPages:
		return fmt.Sprintf("%s\n\n[Only the first %d of %d pages were read.]", text, maxPages, count.PageCount), nil
	}
	return text, nil
}

// readPage also counts the glyphs that map to no character. PDFium gives their codes, as if those were text.
func readPage(reader pdfium.Pdfium, page requests.Page) (text string, unmapped int, err error) {
	loaded, err := reader.FPDFText_LoadPage(&requests.FPDFText_LoadPage{Page: page})
	if err != nil {
		return "", 0, err
	}
	defer func() { _, _ = reader.FPDFText_ClosePage(&requests.FPDFText_ClosePage{TextPage: loaded.TextPage}) }()
	glyphs, err := reader.FPDFText_CountChars(&requests.FPDFText_CountChars{TextPage: loaded.TextPage})
	if err != nil || glyphs.Count <= 0 {
		return "", 0, err
	}
	for index := range glyphs.Count {
		glyph, err := reader.FPDFText_HasUnicodeMapError(&requests.FPDFText_HasUnicodeMapError{TextPage: loaded.TextPage, Index: index})
		if err == nil && glyph.HasUnicodeMapError {
			unmapped++
		}
	}
	read, err := reader.FPDFText_GetText(&requests.FPDFText_GetText{TextPage: loaded.TextPage, Count: glyphs.Count})
	if err != nil {
		return "", 0, err
	}
	return read.Text, unmapped, nil
}

// startPDFium starts an instance that lives until the process ends. Compiling takes seconds, so the machine
// code is cached under cacheDir if that is writable.
func startPDFium(cacheDir string) (pdfium.Pdfium, error) {
	ctx := experimental.WithCompilationWorkers(context.Background(), min(runtime.NumCPU(), 4))
	engine := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling)
	start := func(engine wazero.RuntimeConfig) (pdfium.Pool, error) {
		return webassembly.Init(webassembly.Config{
			Context: ctx, RuntimeConfig: engine, MaxTotal: 1, Stdout: io.Discard, Stderr: io.Discard,
			FSConfig: wazero.NewFSConfig(), // The default lets PDFium reach every file.
		})
	}
	cacheDir = filepath.Join(cacheDir, "pdfium")
	var pool pdfium.Pool
	cache, err := wazero.NewCompilationCacheWithDir(cacheDir)
	if err == nil {
		pool, err = start(engine.WithCompilationCache(cache))
	}
	if err != nil { // wazero fails on a damaged cache, and would go on failing.
		_ = os.RemoveAll(cacheDir)
		pool, err = start(engine)
	}
	if err != nil {
		return nil, fmt.Errorf("its reader does not start: %w", err)
	}
	return pool.GetInstanceWithContext(ctx)
}
