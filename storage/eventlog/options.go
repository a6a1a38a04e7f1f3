package eventlog

import (
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// options size Pebble for a log of a few megabytes that is read once, at start.
func (l *Log) options(disk vfs.FS) *pebble.Options {
	return &pebble.Options{
		FS:                 disk,
		Lock:               l.lock,
		FormatMajorVersion: pebbleFormat,
		CacheSize:          1 << 20,
		MemTableSize:       256 << 10,
		DisableTableStats:  true,
		// Write stalls exist to keep reads fast, and there are no reads.
		L0StopWritesThreshold: 1 << 20,
		Logger:                pebbleLogger{l.log},
		EventListener: &pebble.EventListener{
			// The default handler exits the process. The failed read returns an error anyway.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				l.log.Debug("a file of the event log cannot be read", "path", info.Path)
			},
		},
	}
}

// pebbleLogger logs at debug level, since what matters comes back as an error.
type pebbleLogger struct{ log *slog.Logger }

func (p pebbleLogger) Infof(format string, args ...any) {
	p.log.Debug("pebble: " + fmt.Sprintf(format, args...))
}

func (p pebbleLogger) Errorf(format string, args ...any) { p.Infof(format, args...) }

// Fatalf is reached only for broken invariants, since the fuse hides write errors.
func (pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
