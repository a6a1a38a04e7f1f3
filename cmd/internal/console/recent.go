package console

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"sync"
)

const (
	recentLines     = 5000
	recentLineRunes = 2000
)

// Recent keeps the log's last lines in memory, for other nodes to read. It is safe for concurrent use.
type Recent struct {
	// run tells this process's cursors from those of an earlier one.
	run string

	mu      sync.Mutex
	lines   [recentLines]string
	written int
}

func newRecent() *Recent { return &Recent{run: rand.Text()[:8]} }

// Write takes one line.
func (r *Recent) Write(line []byte) (int, error) {
	text := fmt.Sprintf("%.*s", recentLineRunes, strings.ToValidUTF8(strings.TrimSuffix(string(line), "\n"), "\uFFFD"))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines[r.written%recentLines] = text
	r.written++
	return len(line), nil
}

// Read returns up to count lines, and the cursor after them. Without a cursor they are the last, and with one
// of an earlier run the first.
func (r *Recent) Read(after string, count int) (lines []string, cursor string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := 0
	if position, ours := strings.CutPrefix(after, r.run+"-"); ours {
		next, _ = strconv.Atoi(position)
	} else if after == "" {
		next = r.written - count
	}
	for next = min(max(next, r.written-recentLines, 0), r.written); next < r.written && len(lines) < count; next++ {
		lines = append(lines, r.lines[next%recentLines])
	}
	return lines, fmt.Sprintf("%s-%d", r.run, next)
}
