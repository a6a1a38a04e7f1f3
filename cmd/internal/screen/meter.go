package screen

import (
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
)

const (
	barWidth = 24
	// ClearLine erases the line that a terminal's cursor is on.
	ClearLine = "\r\x1b[K"
	// ReportInterval is how often figures are printed where a line cannot be redrawn.
	ReportInterval = 2 * time.Second
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// A Meter shows work that is under way: as one moving line on a terminal, and elsewhere as a line now and then.
type Meter struct {
	screen  *Screen
	frame   int
	shown   string
	shownAt time.Time
	figures bool
}

// Meter returns one that shows nothing yet.
func (s *Screen) Meter() *Meter { return &Meter{screen: s} }

// Bar draws done out of total, which is above zero.
func Bar(done, total int64) string {
	done = min(max(done, 0), total)
	filled := int(done * barWidth / total)
	return fmt.Sprintf("%s%s %3d%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), done*100/total)
}

// Show says what is happening, and how far it has come from 0 to 1 if that is known.
func (m *Meter) Show(activity string, progress *float64) {
	_, line := unwrap(activity)
	if !m.screen.Terminal {
		if progress != nil {
			line += fmt.Sprintf(" (%.0f%%)", *progress*100)
		}
		if line != m.shown && (progress == nil || !m.figures || time.Since(m.shownAt) >= ReportInterval) {
			m.shown, m.shownAt, m.figures = line, time.Now(), progress != nil
			fmt.Fprintln(m.screen, line)
		}
		return
	}
	if m.frame++; progress != nil {
		line = Bar(int64(*progress*1000), 1000) + " " + line
	} else {
		line = string(spinner[m.frame%len(spinner)]) + " " + line
	}
	m.shown = m.screen.Fit(line)
	fmt.Fprint(m.screen, ClearLine+m.shown)
}

// Fit cuts a line to the terminal's width. One that wrapped could not be erased.
func (s *Screen) Fit(line string) string {
	if columns := s.columns(); columns > 1 {
		return ansi.Truncate(line, columns-1, "")
	}
	return line
}

// Clear makes way for other output.
func (m *Meter) Clear() {
	if m.screen.Terminal && m.shown != "" {
		m.shown = ""
		fmt.Fprint(m.screen, ClearLine)
	}
}
