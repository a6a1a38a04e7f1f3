package figures

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// A Table collects samples. The zero value is empty.
type Table struct{ rows []row }

type row struct {
	Figure
	Samples []float64
	// fresh is false for samples that were read from JSON.
	fresh bool
}

// Add records a sample. Figures are told apart by name, and shown in the order of their first
// samples. A figure that was read from JSON starts again, so samples of two passes never mix.
func (t *Table) Add(figure Figure, sample float64) {
	i := slices.IndexFunc(t.rows, func(r row) bool { return r.Name == figure.Name })
	if i < 0 {
		i, t.rows = len(t.rows), append(t.rows, row{})
	}
	if !t.rows[i].fresh {
		t.rows[i] = row{Figure: figure, fresh: true}
	}
	t.rows[i].Samples = append(t.rows[i].Samples, sample)
}

// MarshalJSON keeps every sample.
func (t *Table) MarshalJSON() ([]byte, error) { return json.Marshal(t.rows) }

// UnmarshalJSON takes up the table of an earlier pass.
func (t *Table) UnmarshalJSON(text []byte) error {
	err := json.Unmarshal(text, &t.rows)
	t.rows = slices.DeleteFunc(t.rows, func(r row) bool { return len(r.Samples) == 0 })
	return err
}

// Print writes Markdown, aligned for a terminal: each figure's median and extremes, and how many of
// its runs met the target.
func (t *Table) Print(to io.Writer) error {
	heads := []string{"Figure", "Median", "Spread", "Target", "Runs that met it", "Aim"}
	lines := [][]string{heads, slices.Repeat([]string{"---"}, len(heads))}
	for _, r := range t.rows {
		lines = append(lines, r.cells())
	}
	columns := tabwriter.NewWriter(to, 0, 0, 1, ' ', 0)
	for _, cells := range lines {
		if _, err := fmt.Fprintf(columns, "| %s\t|\n", strings.Join(cells, "\t| ")); err != nil {
			return err
		}
	}
	return columns.Flush()
}

func (r row) cells() []string {
	spread, target, score, aim := "one run", "", "", ""
	if len(r.Samples) > 1 {
		spread = number(slices.Min(r.Samples)) + " to " + number(slices.Max(r.Samples))
	}
	if r.Target.isSet() {
		missed := len(slices.DeleteFunc(slices.Clone(r.Samples), r.Target.metBy))
		target = r.Target.Relation + " " + r.Format(r.Target.Limit)
		score = fmt.Sprintf("%d of %d", len(r.Samples)-missed, len(r.Samples))
	}
	if r.Aim.isSet() {
		aim = r.Format(r.Aim.Limit)
	}
	return []string{r.Name, r.Format(Median(r.Samples)), spread, target, score, aim}
}
