package settings

import (
	"errors"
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

// withUnit uses the kind of unit that the size was probably written in. Zero is empty.
func (s Size) withUnit() string {
	switch {
	case s == 0:
		return ""
	case s%humanize.MByte == 0:
		return humanize.Bytes(uint64(s))
	}
	return humanize.IBytes(uint64(s))
}
