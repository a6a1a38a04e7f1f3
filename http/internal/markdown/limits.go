package markdown

import (
	"errors"
	"regexp"
	"strings"
)

// The parser cannot be interrupted, and some shapes cost it the square of their size.
const (
	maxBytes = 128 << 10
	// maxOpeners bounds the characters that open a nested block or span.
	maxOpeners = 8192
	// maxCells counts those that short rows are padded with too.
	maxCells = 32 << 10
	// maxMargin bounds the columns that a line's list markers take, since each later line visits every open list.
	maxMargin = 128
	// maxMarkup is met by a long address that many links refer to.
	maxMarkup = 4 << 20
)

var listMarkers = regexp.MustCompile(`^(?:[ \t>]*(?:[-+*]|\d+[.)])[ \t])+`)

func affordable(text string) bool {
	if len(text) > maxBytes {
		return false
	}
	var openers, columns, cells int
	for _, opener := range "[><*_~$" {
		openers += strings.Count(text, string(opener))
	}
	for line := range strings.Lines(text) {
		if margin := listMarkers.FindString(line); len(margin)+3*strings.Count(margin, "\t") > maxMargin {
			return false
		}
		if strings.Trim(line, " \t\r\n") == "" {
			columns = 0
		} else if strings.Trim(line, "|-:> \t\r\n\v\f") == "" { // What follows a table's heading.
			columns = max(columns, strings.Count(line, "|"))
		}
		cells += columns
	}
	return openers <= maxOpeners && cells <= maxCells
}

type boundedMarkup struct{ markup strings.Builder }

func (b *boundedMarkup) Write(more []byte) (int, error) {
	if b.markup.Len()+len(more) > maxMarkup {
		return 0, errors.New("too much markup")
	}
	return b.markup.Write(more)
}
