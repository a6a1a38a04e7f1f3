package console

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestRecentLinesAreReadOnceEachAcrossARestart(t *testing.T) {
	r, cursor := newRecent(), ""
	want := func(count int, want ...string) {
		t.Helper()
		var got []string
		if got, cursor = r.Read(cursor, count); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	fmt.Fprintln(r, "one")
	fmt.Fprintln(r, "two")
	want(1, "two")
	want(1)

	for i := range recentLines + 1 {
		fmt.Fprintln(r, i)
	}
	want(2, "1", "2")

	r = newRecent()
	fmt.Fprintln(r, "\xff"+strings.Repeat("é", 2*recentLineRunes))
	want(2, "\uFFFD"+strings.Repeat("é", recentLineRunes-1))
}
