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
	// ReportInterval is how often progress is printed when the output is not a terminal.
	ReportInterval = 2 * time.Second
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// A Meter shows progress: as one redrawn line on a terminal, and as occasional lines elsewhere.
type Meter struct {
	screen      *Screen
	frame       int
	shown       string
	shownAt     time.Time
	hadProgress bool
}

// Meter returns a meter that shows nothing yet.
func (s *Screen) Meter() *Meter { return &Meter{screen: s} }

// Bar draws done out of total, which is above zero.
func Bar(done, total int64) string {
	done = min(max(done, 0), total)
	filled := int(done * barWidth / total)
	return fmt.Sprintf("%s%s %3d%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), done*100/total)
}

// Show displays an activity and, if known, its progress from 0 to 1.
func (m *Meter) Show(activity string, progress *float64) {
	_, line := oneLine(activity)
	if !m.screen.Terminal {
		if progress != nil {
			line += fmt.Sprintf(" (%.0f%%)", *progress*100)
		}
		if line != m.shown && (progress == nil || !m.hadProgress || time.Since(m.shownAt) >= ReportInterval) {
			m.shown, m.shownAt, m.hadProgress = line, time.Now(), progress != nil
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

// Fit truncates a line to the terminal's width, since a wrapped line cannot be erased.
func (s *Screen) Fit(line string) string {
	if columns := s.columns(); columns > 1 {
		return ansi.Truncate(line, columns-1, "")
	}
	return line
}

// Clear erases the meter's line.
func (m *Meter) Clear() {
	if m.screen.Terminal && m.shown != "" {
		m.shown = ""
		fmt.Fprint(m.screen, ClearLine)
	}
}
