package figures

import (
	_ "embed" // For the template.
	"html/template"
	"io"
	"math"
	"slices"
)

// The plot's measures, in pixels.
const (
	labelsWidth, axisWidth, valuesWidth = 400, 420, 80
	headHeight, barPitch, footHeight    = 44, 28, 28
)

// axisEnd is the greatest ratio on the axis. A longer bar is cut there, and its label tells.
const axisEnd = 3

//go:embed plot.svg.tmpl
var plotSource string

var plotTemplate = template.Must(template.New("plot").Parse(plotSource))

// A bar has its lengths in pixels. A Target or Aim of zero is not drawn.
type bar struct {
	Name, Value                         string
	Y, Median, Least, Most, Target, Aim int
	Missed                              bool
}

// Plot draws, as SVG, the ratios that have a target or an aim on the axis.
func (t *Table) Plot(to io.Writer) error {
	var bars []bar
	for _, r := range t.rows {
		if furthest := max(r.Target.Limit, r.Aim.Limit); r.Unit == Times && furthest > 0 && furthest <= axisEnd {
			bars = append(bars, r.bar(headHeight+len(bars)*barPitch+barPitch/2))
		}
	}
	ticks := map[int]int{}
	for ratio := range axisEnd + 1 {
		ticks[ratio] = pixels(float64(ratio))
	}
	bottom := headHeight + len(bars)*barPitch
	return plotTemplate.Execute(to, map[string]any{
		"Width": labelsWidth + axisWidth + valuesWidth, "Height": bottom + footHeight,
		"Left": labelsWidth, "Right": axisWidth, "Top": headHeight, "Bottom": bottom,
		"Ticks": ticks, "Bars": bars,
	})
}

func (r row) bar(y int) bar {
	median := Median(r.Samples)
	return bar{
		Name: r.Name, Value: r.Format(median), Y: y, Missed: !r.Target.metBy(median),
		Median: pixels(median), Least: pixels(slices.Min(r.Samples)), Most: pixels(slices.Max(r.Samples)),
		Target: pixels(r.Target.Limit), Aim: pixels(r.Aim.Limit),
	}
}

func pixels(ratio float64) int { return int(math.Round(min(ratio, axisEnd) / axisEnd * axisWidth)) }
