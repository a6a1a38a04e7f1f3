package figures

import (
	"strings"
	"testing"
)

func TestTableShowsSpreadAndMisses(t *testing.T) {
	var table Table
	for _, seconds := range []float64{4, 1, 2, 3} {
		table.Add(Figure{"pause", "s", Under(3)}, seconds)
		table.Add(Figure{"speed", "tokens/s", AtLeast(500)}, 2000/seconds)
	}
	var got strings.Builder
	if err := table.Print(&got); err != nil {
		t.Fatal(err)
	}
	const want = `
        median         least          most            target                  runs that met it
pause   2.5 s          1 s            4 s             under 3 s               2 of 4
speed   833 tokens/s   500 tokens/s   2000 tokens/s   at least 500 tokens/s   4 of 4
`
	if "\n"+got.String() != want {
		t.Errorf("got\n%swant%s", &got, want)
	}
}
