package pdftext

import (
	"math"
	"strings"

	"github.com/ledongthuc/pdf"
)

// maxForms bounds the nesting of forms, which may draw themselves.
const maxForms = 4

// A matrix is a b c d e f, as in a PDF.
type matrix [6]float64

var identity = shift(0, 0)

func shift(x, y float64) matrix { return matrix{1, 0, 0, 1, x, y} }

func (m matrix) times(n matrix) matrix {
	return matrix{
		m[0]*n[0] + m[1]*n[2], m[0]*n[1] + m[1]*n[3], m[2]*n[0] + m[3]*n[2], m[2]*n[1] + m[3]*n[3],
		m[4]*n[0] + m[5]*n[2] + n[4], m[4]*n[1] + m[5]*n[3] + n[5],
	}
}

// A style is what q saves and Q restores.
type style struct {
	space                  matrix
	font                   *font
	size, leading, spacing float64
}

// A scribe finds lines and words by where the glyphs stand, since many documents draw no spaces. The
// library's own either loses those, or takes seconds for a page.
type scribe struct {
	style
	saved     []style
	pen, line matrix
	fonts     map[string]*font
	// end is where the last run ended.
	end matrix
	out strings.Builder
}

func transcribe(page pdf.Page, fonts map[string]*font) string {
	s := scribe{style: style{space: identity}, fonts: fonts}
	s.draw(page.V.Key("Contents"), page.Resources(), 0)
	return strings.TrimSpace(s.out.String())
}

func (s *scribe) draw(content, resources pdf.Value, depth int) {
	if content.IsNull() || depth > maxForms {
		return
	}
	named := map[string]*font{}
	pdf.Interpret(content, func(stack *pdf.Stack, operator string) {
		args := make([]pdf.Value, stack.Len())
		for i := len(args) - 1; i >= 0; i-- {
			args[i] = stack.Pop()
		}
		number := func(i int) float64 { return args[i].Float64() }
		given := func() matrix { return matrix{number(0), number(1), number(2), number(3), number(4), number(5)} }
		switch operator {
		case "q":
			s.saved = append(s.saved, s.style)
		case "Q":
			if last := len(s.saved) - 1; last >= 0 {
				s.style, s.saved = s.saved[last], s.saved[:last]
			}
		case "cm":
			s.space = given().times(s.space)
		case "BT":
			s.pen, s.line = identity, identity
		case "Tm":
			s.pen, s.line = given(), given()
		case "Tc":
			s.spacing = number(0)
		case "TL":
			s.leading = number(0)
		case "TD":
			s.leading = -number(1)
			fallthrough
		case "Td":
			s.move(number(0), number(1))
		case "T*":
			s.move(0, -s.leading)
		case "Tf":
			name := args[0].Name()
			if named[name] == nil {
				named[name] = s.load(pdf.Font{V: resources.Key("Font").Key(name)})
			}
			s.font, s.size = named[name], number(1)
		case "'", `"`:
			s.move(0, -s.leading)
			fallthrough
		case "Tj":
			s.show(args[len(args)-1])
		case "TJ":
			for i := range args[0].Len() {
				s.show(args[0].Index(i))
			}
		case "Do":
			if form, outer := resources.Key("XObject").Key(args[0].Name()), s.style; form.Key("Subtype").Name() == "Form" {
				own := form.Key("Resources")
				if own.IsNull() {
					own = resources
				}
				s.draw(form, own, depth+1)
				s.style = outer
			}
		}
	})
}

func (s *scribe) load(f pdf.Font) *font {
	key := f.V.String()
	if s.fonts[key] == nil {
		s.fonts[key] = newFont(f)
	}
	return s.fonts[key]
}

func (s *scribe) move(x, y float64) {
	s.line = shift(x, y).times(s.line)
	s.pen = s.line
}

// show takes a run of glyphs, or a number that moves the pen back.
func (s *scribe) show(value pdf.Value) {
	if value.Kind() != pdf.String || s.font == nil {
		s.pen = shift(-value.Float64()/1000*s.size, 0).times(s.pen)
		return
	}
	codes, at := value.RawString(), s.pen.times(s.space)
	text, size := s.font.read(codes), math.Abs(s.size)*math.Hypot(at[0], at[1])
	// The gap is measured along the writing and across it, which need not be level.
	sin, cos := math.Sincos(math.Atan2(at[1], at[0]))
	dx, dy := at[4]-s.end[4], at[5]-s.end[5]
	switch along, across := dx*cos+dy*sin, dy*cos-dx*sin; {
	case math.Abs(across) > 0.6*size:
		s.out.WriteByte('\n')
	case strings.HasPrefix(text, " ") || strings.HasSuffix(s.out.String(), " "):
	case along > 0.15*size:
		s.out.WriteByte(' ')
	}
	s.out.WriteString(text)
	width, glyphs := s.font.measure(codes)
	s.pen = shift(width*s.size+float64(glyphs)*s.spacing, 0).times(s.pen)
	s.end = s.pen.times(s.space)
}
