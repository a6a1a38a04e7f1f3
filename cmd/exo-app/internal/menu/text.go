package menu

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"exo/cmd/internal/screen"
)

// A menu is as wide as its longest label, so these bound them, in columns.
const (
	nameWidth      = 36
	paragraphWidth = 56
	lineWidth      = 72
	maxLines       = 4
)

// flat makes text from another computer one line, with nothing in it that could reorder its neighbours.
func flat(text string) string { return strings.Join(strings.Fields(screen.Clean(text)), " ") }

func name(text string) string { return ansi.Truncate(flat(text), nameWidth, "…") }

// Line makes any text fit for a label or a title.
func Line(text string) string { return ansi.Truncate(flat(text), lineWidth, "…") }

func wrapped(text string) []string {
	if text = flat(text); text == "" {
		return nil
	}
	lines := strings.Split(ansi.Wrap(text, paragraphWidth, ""), "\n")
	if len(lines) > maxLines {
		lines = append(lines[:maxLines-1], lines[maxLines-1]+"…")
	}
	return lines
}

func paragraph(text string, action Action) (items []Item) {
	for _, line := range wrapped(text) {
		items = append(items, Item{Label: line, Action: action})
	}
	return items
}
