package watchdog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"exo/core/cluster"
)

const (
	keptLines     = 8
	keptLineBytes = 400
)

// MLX has changed its wording, and its older ring hangs alive after giving up.
var (
	ringSocketError = regexp.MustCompile(`(?i)^\[ring\] (?:(?:receiving from|sending to) socket \d+ failed with errno (\d+)|socket \d+ was closed by the peer)`)
	ringAborted     = regexp.MustCompile(`(?i)^\[ring\] too many send/recv errors\.`)
	metalTimeout    = regexp.MustCompile(`(?i)\[metal\].*gpu timeout`)
)

// Stderr keeps the end of a runner's standard error, and what was recognised in it.
type Stderr struct {
	lines       []string
	diagnostics []cluster.Diagnostic
}

// Log records a line, and returns a failure if the line says that the ring has given up.
// A socket error alone is none: the ring retries, and sometimes recovers.
func (s *Stderr) Log(line string) *cluster.Failure {
	line = strings.Join(strings.Fields(line[:min(len(line), keptLineBytes)]), " ")
	if line == "" {
		return nil
	}
	s.lines = keepLast(s.lines, line)

	if match := ringSocketError.FindStringSubmatch(line); match != nil {
		errno, _ := strconv.Atoi(match[1])
		s.diagnose(cluster.Diagnostic{Kind: cluster.RingSocketError, Line: line, Errno: errno})
	} else if metalTimeout.MatchString(line) {
		s.diagnose(cluster.Diagnostic{Kind: cluster.MetalTimeout, Line: line})
	} else if ringAborted.MatchString(line) {
		s.diagnose(cluster.Diagnostic{Kind: cluster.RingAborted, Line: line})
		return &cluster.Failure{Cause: cluster.CauseRingAbort, Detail: "the connection between ranks broke"}
	}
	return nil
}

// diagnose keeps only the last of a run of one kind.
func (s *Stderr) diagnose(d cluster.Diagnostic) {
	if last := len(s.diagnostics) - 1; last >= 0 && s.diagnostics[last].Kind == d.Kind {
		s.diagnostics = s.diagnostics[:last]
	}
	s.diagnostics = keepLast(s.diagnostics, d)
}

// Attach adds what the runner wrote to a verdict on it.
func (s *Stderr) Attach(f *cluster.Failure) {
	f.Evidence, f.Diagnostics = slices.Clone(s.lines), slices.Clone(s.diagnostics)
}

func keepLast[T any](items []T, item T) []T {
	return append(items[max(len(items)-keptLines+1, 0):], item)
}
