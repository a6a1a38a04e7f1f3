package settings

import (
	"errors"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
)

// A Size is a number of bytes, which is written with its unit.
type Size int64

// Set implements [pflag.Value]. A tiny size is taken for a forgotten unit.
func (s *Size) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || (bytes > 0 && bytes < humanize.MByte) || bytes > humanize.PiByte {
		return errors.New("must be a size with its unit, such as 20GB")
	}
	*s = Size(bytes)
	return nil
}

func (s *Size) String() string { return strconv.FormatInt(int64(*s), 10) }

// Type implements [pflag.Value].
func (*Size) Type() string { return "size" }

// withUnit returns the shortest text that means the same size, which is probably what was written. Zero is empty.
func (s Size) withUnit() string {
	if s == 0 {
		return ""
	}
	shortest := s.String() + " B"
	for _, unit := range []string{"TB", "TiB", "GB", "GiB", "MB", "MiB"} {
		one, _ := humanize.ParseBytes("1" + unit)
		text := humanize.FtoaWithDigits(math.Round(1000*float64(s)/float64(one))/1000, 3) + " " + unit
		if same, _ := humanize.ParseBytes(text); same == uint64(s) && same >= one && len(text) < len(shortest) {
			shortest = text
		}
	}
	return shortest
}
