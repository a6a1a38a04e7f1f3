package watchdog

import (
	"slices"
	"strings"

	"exo/core/cluster"
)

const (
	keptLines     = 8
	keptLineBytes = 400
)

// Stderr keeps the end of a runner's standard error, and what was recognised in it.
type Stderr struct {
	lines       []string
	diagnostics []cluster.Diagnostic
}

// Log records a line, and returns a failure if it says that the ring has given up, since MLX may then
// hang instead of exiting. A socket error alone is no failure: the ring retries, and sometimes recovers.
func (s *Stderr) Log(d cluster.Diagnostic) *cluster.Failure {
	if d.Line = strings.Join(strings.Fields(d.Line[:min(len(d.Line), keptLineBytes)]), " "); d.Line != "" {
		s.lines = keepLast(s.lines, d.Line)
	}
	if d.Kind != "" {
		s.diagnose(d)
	}
	if d.Kind == cluster.RingAborted {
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

// Attach adds what the runner wrote to its failure.
func (s *Stderr) Attach(f *cluster.Failure) {
	f.Evidence, f.Diagnostics = slices.Clone(s.lines), slices.Clone(s.diagnostics)
}

func keepLast[T any](items []T, item T) []T {
	return append(items[max(len(items)-keptLines+1, 0):], item)
}
