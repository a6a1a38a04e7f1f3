package pdftext

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/ledongthuc/pdf"
)

const maxCode = 0xffff

// A font is read once, since the library parses an object again at every use.
type font struct {
	encoding  pdf.TextEncoding
	codeBytes int
	// widths are in thousandths of the size.
	widths map[int]float64
	usual  float64
}

func newFont(source pdf.Font) *font {
	f := &font{encoding: source.Encoder(), codeBytes: 1, widths: map[int]float64{}, usual: 600}
	list := func(first int64, widths pdf.Value) {
		for i := range widths.Len() {
			f.widths[int(first)+i] = widths.Index(i).Float64()
		}
	}
	list(int64(source.FirstChar()), source.V.Key("Widths"))
	if inner := source.V.Key("DescendantFonts").Index(0); !inner.IsNull() {
		f.codeBytes, f.usual = 2, cmp.Or(inner.Key("DW").Float64(), 1000)
		// An entry is a first code with a list of widths, or with a last code and one width.
		for entries, i := inner.Key("W"), 0; i+1 < entries.Len(); i += 2 {
			first, second := entries.Index(i).Int64(), entries.Index(i+1)
			if list(first, second); second.Kind() != pdf.Array {
				i++
				for code := max(first, 0); code <= min(second.Int64(), maxCode); code++ {
					f.widths[int(code)] = entries.Index(i + 1).Float64()
				}
			}
		}
	}
	return f
}

// read leaves out the control characters that symbols without a name decode to.
func (f *font) read(codes string) string {
	return strings.Join(strings.FieldsFunc(f.encoding.Decode(codes), unicode.IsControl), "")
}

// measure returns the width of a run at size 1.
func (f *font) measure(codes string) (width float64, glyphs int) {
	for ; len(codes) >= f.codeBytes; codes = codes[f.codeBytes:] {
		code := 0
		for _, b := range []byte(codes[:f.codeBytes]) {
			code = code<<8 | int(b)
		}
		own, listed := f.widths[code]
		if !listed {
			own = f.usual
		}
		width, glyphs = width+own/1000, glyphs+1
	}
	return width, glyphs
}
