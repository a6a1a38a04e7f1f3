// Package console is a node's standard error and log file. Writing never blocks, so a terminal that
// is paused or a disk that is slow cannot hold up the node.
package console

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lmittmann/tint"

	"exo/cmd/internal/screen"
)

const (
	queuedWrites = 4096
	// The log file rotates at each start and at maxLogBytes. keptLogs old files are kept.
	maxLogBytes = 32 << 20
	keptLogs    = 5
	// flushTime bounds the wait for a stuck terminal at exit.
	flushTime = 2 * time.Second
)

// A Console is safe for concurrent use.
type Console struct {
	Log *slog.Logger
	// Requests is like Log, but writes debug lines to the file too.
	Requests *slog.Logger
	// Recent has the last lines of both, without debug lines.
	Recent *Recent
	// IsTerminal says that a status line can be redrawn in place.
	IsTerminal bool

	asJSON  bool
	writes  chan func()
	dropped atomic.Int64

	// The rest belongs to the goroutine that does the writes.
	stderr   io.Writer
	status   string
	logPath  string
	logFile  *os.File
	logBytes int
}

// Open starts a console. Verbosity is negative for warnings only, and positive for everything.
func Open(logPath string, verbosity int, asJSON bool) (*Console, error) {
	c := &Console{
		IsTerminal: screen.New(os.Stderr).Terminal && !asJSON, asJSON: asJSON,
		writes: make(chan func(), queuedWrites), stderr: os.Stderr, logPath: logPath, Recent: newRecent(),
	}
	if err := c.rotate(); err != nil {
		return nil, fmt.Errorf("cannot open the log file: %w", err)
	}
	level := slog.LevelInfo
	if verbosity < 0 {
		level = slog.LevelWarn
	} else if verbosity > 0 {
		level = slog.LevelDebug
	}
	shown := slog.NewMultiHandler(c.screenHandler(level), c.lineHandler(c.Recent, slog.LevelInfo))
	c.Log = slog.New(slog.NewMultiHandler(shown, c.lineHandler(queued{c, c.record}, min(level, slog.LevelInfo))))
	c.Requests = slog.New(slog.NewMultiHandler(shown, c.lineHandler(queued{c, c.record}, slog.LevelDebug)))
	go func() {
		for write := range c.writes {
			write()
			if dropped := c.dropped.Swap(0); dropped > 0 {
				c.Log.Warn("the log could not keep up", "lines_lost", dropped)
			}
		}
	}()
	return c, nil
}

func (c *Console) screenHandler(level slog.Level) slog.Handler {
	if c.asJSON {
		return slog.NewJSONHandler(queued{c, c.show}, &slog.HandlerOptions{Level: level})
	}
	return tint.NewTextHandler(queued{c, c.show}, &tint.Options{
		Level: level, TimeFormat: time.TimeOnly, NoColor: !c.IsTerminal || os.Getenv("NO_COLOR") != "",
	})
}

func (c *Console) lineHandler(to io.Writer, level slog.Level) slog.Handler {
	if c.asJSON {
		return slog.NewJSONHandler(to, &slog.HandlerOptions{Level: level})
	}
	return slog.NewTextHandler(to, &slog.HandlerOptions{Level: level})
}

// Printf prints text outside the log. With JSON logs, it becomes a log line.
func (c *Console) Printf(format string, args ...any) {
	if c.asJSON {
		c.Log.Info(strings.TrimSpace(fmt.Sprintf(format, args...)))
		return
	}
	_, _ = fmt.Fprintf(queued{c, c.show}, format, args...)
}

// Status replaces the line below the log on a terminal. An empty one removes it.
func (c *Console) Status(line string) {
	line = screen.New(os.Stderr).Fit(line)
	c.enqueue(func() {
		if c.IsTerminal && line != c.status {
			c.status = line
			_, _ = io.WriteString(c.stderr, screen.ClearLine+line)
		}
	})
}

// Flush waits for what has been written so far.
func (c *Console) Flush() {
	c.Status("")
	done := make(chan struct{})
	c.enqueue(func() { close(done) })
	select {
	case <-done:
	case <-time.After(flushTime):
	}
}

func (c *Console) enqueue(write func()) {
	select {
	case c.writes <- write:
	default:
		c.dropped.Add(1)
	}
}

// queued is a writer that hands each write to the console's goroutine.
type queued struct {
	console *Console
	write   func([]byte)
}

func (q queued) Write(text []byte) (int, error) {
	text = slices.Clone(text)
	q.console.enqueue(func() { q.write(text) })
	return len(text), nil
}

// show ignores errors, since there is nowhere left to report them.
func (c *Console) show(text []byte) {
	if c.status != "" {
		text = slices.Concat([]byte(screen.ClearLine), text, []byte(c.status))
	}
	_, _ = c.stderr.Write(text)
}

// record appends to the log file. There is nowhere to report an error.
func (c *Console) record(text []byte) {
	if c.logBytes += len(text); c.logBytes > maxLogBytes {
		_ = c.rotate()
	}
	_, _ = c.logFile.Write(text)
}

func (c *Console) rotate() error {
	if err := os.MkdirAll(filepath.Dir(c.logPath), 0o700); err != nil {
		return err
	}
	for age := keptLogs; age > 0; age-- {
		if err := os.Rename(c.aged(age-1), c.aged(age)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	file, err := os.OpenFile(c.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_ = c.logFile.Close()
	c.logFile, c.logBytes = file, 0
	return nil
}

func (c *Console) aged(age int) string {
	if age == 0 {
		return c.logPath
	}
	return fmt.Sprintf("%s.%d", c.logPath, age)
}
