package pdftext

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, Command) {
		if Serve(os.Args[2]) != nil {
			os.Exit(1)
		}
		return
	}
	if flag.Parse(); testing.Short() {
		return // Every test needs PDFium, which takes seconds to compile.
	}
	dir, err := os.MkdirTemp("", "pdftext-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	shared.CacheDir = dir
	m.Run()
}

// shared spares the tests from compiling PDFium for each document.
var shared Reader

// document has one page over and over. Its pages are object 2, and the page is object 3.
func document(pages int, content string) []byte {
	objects := []string{
		"<< /Type /Catalog /Pages 2 0 R >>",
		fmt.Sprintf("<< /Type /Pages /Count %d /Kids [%s] >>", pages, strings.Repeat("3 0 R ", pages)),
		"<< /Type /Page /Parent 2 0 R /Contents 4 0 R /Resources << /Font << /F 5 0 R " +
			"/Glyphs << /Subtype /Type0 /Encoding /Identity-H /DescendantFonts [<< /Subtype /CIDFontType2 /BaseFont /X >>] >> >> >> >>",
		fmt.Sprintf("<< /Length %d >>\nstream\n%s\nendstream", len(content), content),
		"<< /Type /Font /BaseFont /Courier /Encoding /WinAnsiEncoding /FirstChar 97 /LastChar 99 /Widths [600 600 600] >>",
	}
	file, table := "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
	for i, object := range objects {
		table += fmt.Sprintf("%010d 00000 n \n", len(file))
		file += fmt.Sprintf("%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(nil, "%s%strailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n", file, table, len(file))
}

func TestTextOrTheReasonWhyNot(t *testing.T) {
	const words = "BT /F 10 Tf [(a) 20 (b) -300 (c)] TJ 0 -12 Td (caf\\351 au lait) Tj ET"
	lock := fmt.Sprintf("/Encrypt << /Filter /Standard /V 1 /R 2 /P -1 /O <%064d> /U <%064[1]d> >>", 0)
	for name, c := range map[string]struct {
		document []byte
		want     string
	}{
		"words":      {document(1, words), "ab c\ncafé au lait"},
		"hyphen":     {document(1, "BT /F 10 Tf (a manip-) Tj 0 -12 Td (ulation) Tj ET"), "a manipulation"},
		"no letters": {document(1, "BT /Glyphs 10 Tf <002b00480044> Tj ET"), "fonts do not say"},
		"locked":     {bytes.Replace(document(1, words), []byte("/Root"), []byte(lock+" /Root"), 1), "needs a password"},
		"version 2":  {bytes.Replace(document(1, words), []byte("1.4"), []byte("2.0"), 1), "au lait"},
		"many pages": {document(21, words), "lait\n\n[Only the first 20 of 21 pages"},
		"long":       {document(4, "BT /F 10 Tf ("+strings.Repeat("a", 25_001)+") Tj ET"), "a\n\n[Only the first 100000 characters"},
		"a scan":     {document(1, "0 0 1 1 re"), "no text"},
		"cut short":  {document(1, words)[:200], "damaged"},
		"bad page":   {bytes.Replace(document(1, words), []byte("[3 0 R"), []byte("[9 0 R"), 1), "damaged"},
		"a flood":    {document(1, strings.Repeat("q ", 8<<20)), "too much memory"},
	} {
		if text, err := shared.Read(t.Context(), c.document); !strings.Contains(fmt.Sprint(text, err), c.want) {
			t.Errorf("%s: got %.100q and %v", name, text, err)
		}
	}
}

func TestAStoppedReaderReleasesItsSlot(t *testing.T) {
	slow := document(20, strings.Repeat("q Q ", 1<<20))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := shared.Read(ctx, slow); err == nil || !strings.Contains(err.Error(), "too long") {
		t.Errorf("got %v", err)
	}
	if text, err := shared.Read(t.Context(), document(1, "BT /F 10 Tf (a) Tj ET")); text != "a" {
		t.Errorf("the next got %q and %v", text, err)
	}
}

func TestADamagedCacheIsDropped(t *testing.T) {
	read := func() {
		t.Helper()
		if text, err := shared.Read(t.Context(), document(1, "BT /F 10 Tf (a) Tj ET")); text != "a" {
			t.Fatalf("got %q and %v", text, err)
		}
	}
	read()
	cached, _ := filepath.Glob(filepath.Join(shared.CacheDir, "pdfium", "*", "*"))
	if len(cached) == 0 {
		t.Fatal("nothing is cached")
	}
	for _, path := range cached {
		if err := os.Truncate(path, 100); err != nil {
			t.Fatal(err)
		}
	}
	read()
	if _, err := os.Stat(cached[0]); err == nil {
		t.Error("the damaged file is still there")
	}
}
