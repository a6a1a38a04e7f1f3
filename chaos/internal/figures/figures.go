// Package figures summarises measurements, and prints them beside their targets.
package figures

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// Median returns the middle of some samples, of which there must be at least one.
func Median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// A Target is what a figure should reach. The zero value is for a figure that is only shown.
type Target struct {
	text  string
	limit float64
	met   func(value float64) bool
}

// Under is met by less than limit.
func Under(limit float64) Target {
	return Target{"under", limit, func(value float64) bool { return value < limit }}
}

// AtMost is met by limit or less.
func AtMost(limit float64) Target {
	return Target{"at most", limit, func(value float64) bool { return value <= limit }}
}

// AtLeast is met by limit or more.
func AtLeast(limit float64) Target {
	return Target{"at least", limit, func(value float64) bool { return value >= limit }}
}

// A Figure is one thing that is measured, once in each run.
type Figure struct {
	Name, Unit string
	Target     Target
}

// A Table collects samples. The zero value is empty.
type Table struct{ rows []row }

type row struct {
	Figure
	samples []float64
}

// Add records a sample. Figures are told apart by name, and shown in the order of their first samples.
func (t *Table) Add(figure Figure, sample float64) {
	i := slices.IndexFunc(t.rows, func(r row) bool { return r.Name == figure.Name })
	if i < 0 {
		i, t.rows = len(t.rows), append(t.rows, row{Figure: figure})
	}
	t.rows[i].samples = append(t.rows[i].samples, sample)
}

// Print shows each figure's median and extremes, and how many of its runs met the target.
func (t *Table) Print(to io.Writer) error {
	columns := tabwriter.NewWriter(to, 0, 0, 3, ' ', 0)
	lines := []string{"\tmedian\tleast\tmost\ttarget\truns that met it"}
	for _, r := range t.rows {
		lines = append(lines, strings.Join(r.cells(), "\t"))
	}
	if _, err := fmt.Fprintln(columns, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return columns.Flush()
}

func (r row) cells() []string {
	target, score := "", ""
	if r.Target.met != nil {
		missed := len(slices.DeleteFunc(slices.Clone(r.samples), r.Target.met))
		target = r.Target.text + " " + r.format(r.Target.limit)
		score = fmt.Sprintf("%d of %d", len(r.samples)-missed, len(r.samples))
	}
	return []string{r.Name, r.format(Median(r.samples)), r.format(slices.Min(r.samples)), r.format(slices.Max(r.samples)), target, score}
}

// format keeps three significant digits, without going over to an exponent.
func (r row) format(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f %s", value, r.Unit)
	}
	return fmt.Sprintf("%.3g %s", value, r.Unit)
}
