package overview

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"

	"exo/core/cluster"
)

// Size formats bytes in binary units, as placement's errors do.
func Size(bytes int64) string {
	switch b := float64(bytes); {
	case bytes >= 1<<40:
		return fmt.Sprintf("%.1f TiB", b/(1<<40))
	case bytes >= 1<<30:
		return fmt.Sprintf("%.1f GiB", b/(1<<30))
	case bytes >= 1<<20:
		return fmt.Sprintf("%.0f MiB", b/(1<<20))
	default:
		return fmt.Sprintf("%.0f KiB", b/(1<<10))
	}
}

// Rate formats bytes a second.
func Rate(bytesPerSecond int64) string { return Size(bytesPerSecond) + "/s" }

// Duration formats a duration in a single unit.
func Duration(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return fmt.Sprintf("%d µs", d.Microseconds())
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 90*time.Second:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 90*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

// Count formats a number with a noun, adding "s" for the plural.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// ShortName is a model's id without its owner.
func ShortName(model cluster.ModelID) string { return path.Base(string(model)) }

var plainWord = regexp.MustCompile(`^[\w@%+:,./][\w@%+=:,./-]*$`)

// ShellWord quotes text as one word for a POSIX shell.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
