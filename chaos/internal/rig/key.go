package rig

import (
	"os"
	"os/exec"
	"slices"
	"strings"
)

// A Key closes a cluster.
type Key struct{ Cluster, API string }

// NewKey has "exo key" make one, in a home that no node uses.
func NewKey(t T) Key {
	t.Helper()
	env := append(slices.DeleteFunc(os.Environ(), configuresExo), "EXO_HOME="+t.TempDir())
	ask := func(args ...string) string {
		cmd := exec.Command(builtBinary(t), args...)
		cmd.Env = env
		output, err := cmd.Output()
		Check(t, err)
		return strings.TrimSpace(string(output))
	}
	return Key{Cluster: ask("key", "create"), API: ask("key", "show", "--api")}
}

// Keyed gives a node the key, and its client the API key.
func Keyed(key Key) Option {
	return func(l *launch) {
		l.env, l.apiKey = append(l.env, "EXO_CLUSTER_KEY="+key.Cluster), key.API
	}
}
