package console

import (
	"os"

	"golang.org/x/term"
)

// ClearLine erases the line that a terminal's cursor is on.
const ClearLine = "\r\x1b[K"

// IsTerminal reports whether a line on standard error can be redrawn in place.
func IsTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" }

// Fit cuts a line to the terminal's width. One that wrapped could not be erased.
func Fit(line string) string {
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 {
		runes := []rune(line)
		return string(runes[:min(len(runes), width-1)])
	}
	return line
}
