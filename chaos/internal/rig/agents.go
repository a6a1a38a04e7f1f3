package rig

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"exo/chaos/internal/proc"
)

// NodePrograms returns the folder with the programs of a cached installation of the npm packages that a
// folder's lock file pins.
func NodePrograms(t T, folder string) string {
	t.Helper()
	lock, err := os.ReadFile(filepath.Join(folder, "package-lock.json"))
	Check(t, err)
	dir := Cached(t, filepath.Join(engineDir(t), fmt.Sprintf("npm-%.8x", sha256.Sum256(lock))), func(draft string) {
		Check(t, os.CopyFS(draft, os.DirFS(folder)))
		run(t, "npm", "ci", "--prefix", draft, "--no-audit", "--no-fund")
	})
	return filepath.Join(dir, "node_modules", ".bin")
}

// RunnersFrom has a node start a script in place of each runner, with the same Python and arguments.
func RunnersFrom(t T, script string) Option {
	t.Helper()
	python, dir := Fetch(t, smallModel), t.TempDir()
	script, err := filepath.Abs(script)
	Check(t, err)
	venv := filepath.Join(dir, filepath.Base(filepath.Dir(filepath.Dir(python))))
	wrapper := fmt.Sprintf("#!/bin/sh\n[ \"$3\" = exo_runner ] && shift 3 && exec '%[1]s' -B '%[2]s' \"$@\"\nexec '%[1]s' \"$@\"\n", python, script)
	Check(t, os.MkdirAll(filepath.Join(venv, "bin"), 0o700))
	Check(t, os.WriteFile(filepath.Join(venv, "bin", "python"), []byte(wrapper), 0o700))
	Check(t, os.WriteFile(filepath.Join(venv, ".complete"), nil, 0o600))
	Check(t, os.Symlink(filepath.Join(engineDir(t), "kernels"), filepath.Join(dir, "kernels")))
	return Env("EXO_ENGINE_DIR", dir)
}

// Listen listens on the loopback of the node's computer, until the test ends.
func (n *Node) Listen() (listener net.Listener) {
	n.t.Helper()
	Check(n.t, n.onHost(func() (err error) {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	}))
	n.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Spawn starts a command on the node's computer. The caller has to see it end.
func (n *Node) Spawn(cmd *exec.Cmd) (process *proc.Process, err error) {
	err = n.onHost(func() error {
		process, err = proc.Start(cmd)
		return err
	})
	return process, err
}
