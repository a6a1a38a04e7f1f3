package screen

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const tabStop = 8

// A Flow prints streamed text. On a terminal, a word that reaches the edge is erased and reprinted on the
// next line, so wrapping needs no buffering.
type Flow struct {
	screen          *Screen
	style           Style
	columns, column int
	word            string
}

// Flow starts a flow. The cursor must be at the start of a line.
func (s *Screen) Flow(style Style) *Flow {
	f := &Flow{screen: s, style: style}
	if s.Terminal {
		f.columns = s.columns()
	}
	return f
}

// Add prints a piece.
func (f *Flow) Add(piece string) {
	var text strings.Builder
	for _, r := range Clean(piece) {
		wide := ansi.StringWidth(string(r))
		if r == '\t' {
			wide = tabStop - f.column%tabStop
		}
		if r != '\n' && f.columns > 2*tabStop && f.column+wide >= f.columns {
			if f.column = ansi.StringWidth(f.word); r == ' ' || r == '\t' || f.column == 0 || f.column > f.columns/2 {
				f.word, f.column = "", 0
				text.WriteString("\n")
			} else {
				fmt.Fprintf(&text, "\x1b[%dD\x1b[K\n%s", f.column, f.word)
			}
			if r == ' ' {
				continue
			}
		}
		text.WriteRune(r)
		switch f.column += wide; r {
		case '\n':
			f.word, f.column = "", 0
		case ' ', '\t':
			f.word = ""
		default:
			f.word += string(r)
		}
	}
	fmt.Fprint(f.screen, f.screen.paint(f.style, text.String()))
}
