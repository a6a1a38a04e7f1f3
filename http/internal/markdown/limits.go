package markdown

import (
	"errors"
	"regexp"
	"strings"
)

// These limits keep out inputs on which the parser, which cannot be interrupted, takes quadratic time.
const (
	maxBytes = 128 << 10
	// maxOpeners bounds the characters that open a nested block or span.
	maxOpeners = 8192
	// maxCells includes the cells that pad short rows.
	maxCells = 32 << 10
	// maxMargin bounds the columns that a line's list markers take, since each later line visits every open list.
	maxMargin = 128
	// maxMarkup bounds the output, which grows if many links refer to one long URL.
	maxMarkup = 4 << 20
)

var listMarkers = regexp.MustCompile(`^(?:[ \t>]*(?:[-+*]|\d+[.)])[ \t])+`)

func withinLimits(text string) bool {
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
		} else if strings.Trim(line, "|-:> \t\r\n\v\f") == "" { // A table's delimiter row.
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
