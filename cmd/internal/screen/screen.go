// Package screen writes the command line's output. Much of that text comes from models and peers, so
// control characters in values are replaced.
//
// x/ansi measures and cuts text. Its wrapping needs the whole text, so it cannot stream, and it breaks
// flags and model ids at their hyphens. Lip Gloss passes control characters on, and may start tmux when it
// is imported.
package screen

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// A Screen is standard output or standard error.
type Screen struct {
	io.Writer
	// Terminal says that lines can be redrawn.
	Terminal bool
	colour   bool
	fd       int
}

// New uses colour only on a terminal, and not if NO_COLOR is set.
func New(w io.Writer) *Screen {
	s := &Screen{Writer: w, fd: -1}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		s.fd, s.Terminal = int(file.Fd()), os.Getenv("TERM") != "dumb"
		s.colour = s.Terminal && os.Getenv("NO_COLOR") == ""
	}
	return s
}

// Interactive reports whether the output is a terminal, even a dumb one.
func (s *Screen) Interactive() bool { return s.fd >= 0 }

// columns returns the terminal's width, or zero if there is none.
func (s *Screen) columns() int {
	columns, _, _ := term.GetSize(s.fd)
	return max(columns, 0)
}

// A Style is an ANSI SGR code.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Text is a value with a style.
type Text struct {
	style Style
	value any
}

// Of gives a value the style.
func (s Style) Of(value any) Text { return Text{s, value} }

// Clean replaces control characters, other than line breaks and tabs, and those that reorder text.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return r
		case r == '\r':
			return -1
		case unicode.IsControl(r) || (r >= 0x202a && r <= 0x202e) || (r >= 0x2066 && r <= 0x2069):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

var breaks = strings.NewReplacer("\n", " ", "\t", " ")

// oneLine formats a value as one sanitized line, so that it cannot forge another row.
func oneLine(value any) (Style, string) {
	style := Plain
	if text, ok := value.(Text); ok {
		style, value = text.style, text.value
	}
	return style, breaks.Replace(Clean(fmt.Sprint(value)))
}

func (s *Screen) paint(style Style, text string) string {
	if !s.colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Line prints a trusted format with untrusted values. Use %v for a [Text].
func (s *Screen) Line(format string, values ...any) {
	safe := make([]any, len(values))
	for i, value := range values {
		if v := reflect.ValueOf(value); v.CanInt() || v.CanUint() || v.CanFloat() {
			safe[i] = value
		} else {
			safe[i] = s.paint(oneLine(value))
		}
	}
	fmt.Fprintln(s, fmt.Sprintf(format, safe...))
}

// Hanging prints a label, and then word-wrapped text with a hanging indent.
func (s *Screen) Hanging(label any, indent int, text any) {
	labelStyle, name := oneLine(label)
	style, words := oneLine(text)
	head, columns := s.paint(labelStyle, name)+strings.Repeat(" ", max(indent-ansi.StringWidth(name), 0)), s.columns()-indent-1
	line := ""
	for word := range strings.FieldsSeq(words) {
		if line != "" && columns > 20 && ansi.StringWidth(line+" "+word) > columns {
			fmt.Fprintln(s, head+s.paint(style, line))
			head, line = strings.Repeat(" ", indent), ""
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	fmt.Fprintln(s, head+s.paint(style, line))
}

// A Row is the cells of a table's line.
type Row []any

// Table prints rows in columns, under a header if there is one.
func (s *Screen) Table(header Row, rows []Row) {
	if header != nil {
		titles := Row{}
		for _, title := range header {
			titles = append(titles, Dim.Of(title))
		}
		rows = append([]Row{titles}, rows...)
	}
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			_, text := oneLine(cell)
			widths[i] = max(widths[i], ansi.StringWidth(text))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			style, text := oneLine(cell)
			line.WriteString(s.paint(style, text) + strings.Repeat(" ", widths[i]-ansi.StringWidth(text)+2))
		}
		fmt.Fprintln(s, strings.TrimRight(line.String(), " "))
	}
}

// JSON prints a value for scripts.
func (s *Screen) JSON(value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, r := range string(data) {
		if r >= 0x7f && r <= 0x9f { // encoding/json does not escape C1 control characters.
			fmt.Fprintf(&text, `\u%04x`, r)
		} else {
			text.WriteRune(r)
		}
	}
	_, err = fmt.Fprintln(s, text.String())
	return err
}
