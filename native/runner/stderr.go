package runner

import (
	"regexp"
	"strconv"

	"exo/core/cluster"
)

// MLX reports these problems only on standard error.
var (
	ringSocketError = regexp.MustCompile(`(?i)^\s*\[ring\] (?:(?:receiving from|sending to) socket \d+ failed with errno (\d+)|socket \d+ was closed by the peer)`)
	ringAborted     = regexp.MustCompile(`(?i)^\s*\[ring\] too many send/recv errors\.`)
	metalTimeout    = regexp.MustCompile(`(?i)\[metal\].*gpu timeout`)
)

// diagnose classifies a line of standard error. The core decides whether the runner has failed.
func diagnose(line string) cluster.Diagnostic {
	d := cluster.Diagnostic{Line: line}
	switch match := ringSocketError.FindStringSubmatch(line); {
	case match != nil:
		d.Kind = cluster.RingSocketError
		d.Errno, _ = strconv.Atoi(match[1]) // Zero if the line has none.
	case metalTimeout.MatchString(line):
		d.Kind = cluster.MetalTimeout
	case ringAborted.MatchString(line):
		d.Kind = cluster.RingAborted
	}
	return d
}
