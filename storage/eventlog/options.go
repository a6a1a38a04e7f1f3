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
		// Stalling writes protects reads, of which there are none.
		L0StopWritesThreshold: 1 << 20,
		Logger:                pebbleLogger{l.log},
		EventListener: &pebble.EventListener{
			// The default exits. The read that met the damage returns an error too.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				l.log.Debug("a file of the event log cannot be read", "path", info.Path)
			},
		},
	}
}

// pebbleLogger keeps Pebble's chatter at debug level: what matters comes back as an error.
type pebbleLogger struct{ log *slog.Logger }

func (p pebbleLogger) Infof(format string, args ...any) {
	p.log.Debug("pebble: " + fmt.Sprintf(format, args...))
}

func (p pebbleLogger) Errorf(format string, args ...any) { p.Infof(format, args...) }

// Fatalf is left with broken invariants, since the fuse keeps failed writes from Pebble.
func (pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
