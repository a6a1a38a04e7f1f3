package screen

import (
	"errors"
	"strings"
	"testing"
)

func TestValuesCannotInjectEscapeCodes(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\r\a\x9bb"
	var out strings.Builder
	s := &Screen{Writer: &out, Terminal: true, fd: -1}
	s.Line("%s %v %v", hostile, errors.New(hostile), Red.Of(hostile))
	s.Table(Row{hostile}, []Row{{Bold.Of(hostile)}})
	s.Hanging(hostile, 4, hostile)
	s.Flow(Dim).Add(hostile)
	s.Meter().Show(hostile, nil)
	if text := strings.ReplaceAll(out.String(), ClearLine, ""); strings.ContainsAny(text, "\x1b\u009b\u202e\r\a") || strings.Contains(text, "\x9b") {
		t.Errorf("got %q", text)
	}
}

func TestColumnsLineUpThroughColourAndWideLetters(t *testing.T) {
	var out strings.Builder
	(&Screen{Writer: &out, colour: true}).Table(nil, []Row{{Red.Of("a"), 1}, {"日本", 2}})
	if want := "\x1b[31ma\x1b[0m     1\n日本  2\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestAWordAtTheEdgeMovesDown(t *testing.T) {
	var out strings.Builder
	f := &Flow{screen: &Screen{Writer: &out}, columns: 20}
	f.Add("the river runs pa")
	f.Add("st the mill")
	f.Add(" and then downhill")
	if want := "the river runs past\nthe mill and then d\x1b[1D\x1b[K\ndownhill"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestAFileGetsEachStepButNotEachPercentage(t *testing.T) {
	var out strings.Builder
	m := New(&out).Meter()
	m.Show("starting", nil)
	m.Show("starting", nil)
	for step := range 50 {
		m.Show("loading", new(float64(step)/100))
	}
	m.Show("warming up", nil)
	if text := out.String(); !strings.HasPrefix(text, "starting\nloading (0%)\n") || !strings.HasSuffix(text, "warming up\n") || strings.Count(text, "\n") > 25 {
		t.Errorf("got %q", text)
	}
}
