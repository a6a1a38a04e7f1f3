package console

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
)

const (
	// crashFile is empty until the process crashes. The next start renames it with a timestamp.
	crashFile   = "crash.log"
	keptCrashes = 10
)

// KeepCrashes makes a panic or fatal error write its trace beside the log and exit with SIGABRT. Go would
// exit with 2, which also means a usage error, so systemd would not restart the node.
func (c *Console) KeepCrashes() {
	debug.SetTraceback("crash")
	// A core dump would put prompts and keys on a disk.
	var core syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_CORE, &core) == nil {
		core.Cur = 0
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &core)
	}
	path := filepath.Join(filepath.Dir(c.logPath), crashFile)
	c.setCrashAside(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		err = errors.Join(debug.SetCrashOutput(file, debug.CrashOptions{}), file.Close())
	}
	if err != nil {
		c.Log.Warn("the trace of a crash would go only to standard error", "error", err)
	}
}

func (c *Console) setCrashAside(path string) {
	last, err := os.Stat(path)
	if err != nil || last.Size() == 0 {
		return
	}
	dir := filepath.Dir(path)
	if dated := filepath.Join(dir, last.ModTime().UTC().Format("crash-20060102T150405.000Z.log")); os.Rename(path, dated) == nil {
		path = dated
	}
	c.Log.Warn("this node crashed when it last ran", "trace", path)
	traces, _ := fs.Glob(os.DirFS(dir), "crash-*.log")
	for _, old := range traces[:max(len(traces)-keptCrashes, 0)] {
		_ = os.Remove(filepath.Join(dir, old))
	}
}
