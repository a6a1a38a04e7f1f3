package figures

import (
	"encoding/json"
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

func wantPrinted(t *testing.T, table *Table, want string) {
	t.Helper()
	var got strings.Builder
	if err := table.Print(&got); err != nil {
		t.Fatal(err)
	}
	if "\n"+got.String() != want {
		t.Errorf("got\n%swant%s", &got, want)
	}
}

func TestTableShowsSpreadAndMisses(t *testing.T) {
	var table Table
	for _, seconds := range []float64{4, 1, 2, 3} {
		table.Add(Figure{Name: "pause", Unit: "s", Target: Under(3)}, seconds)
		table.Add(Figure{Name: "gain", Unit: Times, Target: AtLeast(500), Aim: AtLeast(900)}, 2000/seconds)
	}
	wantPrinted(t, &table, `
| Figure | Median | Spread      | Target         | Runs that met it | Aim   |
| ---    | ---    | ---         | ---            | ---              | ---   |
| pause  | 2.5 s  | 1 to 4      | under 3 s      | 2 of 4           |       |
| gain   | 833 ×  | 500 to 2000 | at least 500 × | 4 of 4           | 900 × |
`)
}

func TestLaterPassReplacesOnlyWhatItMeasures(t *testing.T) {
	var earlier, later Table
	earlier.Add(Figure{Name: "redone", Unit: "s"}, 9)
	earlier.Add(Figure{Name: "kept", Unit: "s", Target: AtMost(5)}, 5)
	text, err := json.Marshal(&earlier)
	if err == nil {
		err = json.Unmarshal(text, &later)
	}
	if err != nil {
		t.Fatal(err)
	}
	later.Add(Figure{Name: "redone", Unit: "s"}, 1)
	later.Add(Figure{Name: "redone", Unit: "s"}, 2)
	wantPrinted(t, &later, `
| Figure | Median | Spread  | Target      | Runs that met it | Aim |
| ---    | ---    | ---     | ---         | ---              | --- |
| redone | 1.5 s  | 1 to 2  |             |                  |     |
| kept   | 5 s    | one run | at most 5 s | 1 of 1           |     |
`)
}

func TestPlotDrawsRatiosToScale(t *testing.T) {
	var table Table
	table.Add(Figure{Name: "a < b", Unit: Times, Target: AtLeast(2)}, 1.5)
	table.Add(Figure{Name: "cut", Unit: Times, Aim: AtLeast(2)}, 7)
	table.Add(Figure{Name: "off the axis", Unit: Times, Target: AtLeast(20)}, 50)
	table.Add(Figure{Name: "no ratio", Unit: "s", Target: Under(2)}, 1)
	var svg strings.Builder
	if err := table.Plot(&svg); err != nil {
		t.Fatal(err)
	}

	type rect struct {
		Class string `xml:"class,attr"`
		Width int    `xml:"width,attr"`
	}
	var plot struct {
		Rects []rect `xml:"g>g>rect"`
	}
	if err := xml.Unmarshal([]byte(svg.String()), &plot); err != nil {
		t.Fatal(err)
	}
	const inLegend = 2
	if got, want := plot.Rects[inLegend:], []rect{{"missed", axisWidth / 2}, {"met", axisWidth}}; !slices.Equal(got, want) {
		t.Errorf("the bars are %v, want %v", got, want)
	}
}
