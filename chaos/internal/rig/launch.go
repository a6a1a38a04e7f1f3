package rig

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"exo/chaos/internal/lan"
)

// launch is how a node differs from the usual one, which is offline and reads the cached models.
type launch struct {
	binary               string
	wrapper              []string
	args, env            []string
	downloading, noFlags bool
	apiKey               string
	host                 *lan.Host
}

// An Option changes how a node is started.
type Option func(*launch)

// Args adds models or flags to "exo run". They win over the rig's own flags.
func Args(args ...string) Option {
	return func(l *launch) { l.args = append(l.args, args...) }
}

// Env sets a variable. It wins over the rig's own.
func Env(name, value string) Option {
	return func(l *launch) { l.env = append(l.env, name+"="+value) }
}

// Binary runs another exo than the usual one.
func Binary(path string) Option {
	return func(l *launch) { l.binary = path }
}

// OnCores confines a node and its runners to some cores. It needs Linux's taskset.
func OnCores(cores ...int) Option {
	return func(l *launch) { l.wrapper = Taskset(cores...) }
}

// Taskset returns what goes before a command to confine it to some cores.
func Taskset(cores ...int) []string {
	var list []string
	for _, core := range cores {
		list = append(list, strconv.Itoa(core))
	}
	return []string{"taskset", "--cpu-list", strings.Join(list, ",")}
}

// OnVulkan has llama.cpp use the first Vulkan device, even if that is a software driver.
func OnVulkan(l *launch) {
	l.args, l.env = append(l.args, "--gguf-device", "vulkan"), append(l.env, "GGML_VK_VISIBLE_DEVICES=0")
}

// NoFlags starts a node on a LAN as a new user would. The others there are open.
func NoFlags() Option {
	return func(l *launch) { l.noFlags = true }
}

// Beside puts a node of a LAN on another's computer.
func Beside(other *Node) Option {
	return func(l *launch) { l.host = other.host }
}

// Downloading hides the cached models from a node, and lets it use the hub.
func Downloading() Option {
	return func(l *launch) { l.downloading = true }
}

// WithoutModels hides the cached models from a node, converted ones too, and keeps it offline.
func WithoutModels() Option {
	return func(l *launch) { l.downloading, l.env = true, append(l.env, "EXO_OFFLINE=true") }
}

func (n *Node) command() *exec.Cmd {
	c := n.cluster
	args := []string{"run", "--namespace", c.namespace, "--runner-ports", c.runnerPorts, "--api-port", "0", "--mesh-port", "0"}
	switch {
	case n.host == nil:
		args = append(args, "--bind", "127.0.0.1", "--no-discovery")
		for _, peer := range c.running() {
			args = append(args, "--peer", peer.mesh)
		}
	case n.launch.noFlags:
		args = nil
	case n.launch.apiKey == "":
		args = append(args, "--open")
	}
	env := append(slices.DeleteFunc(os.Environ(), configuresExo), "EXO_HOME="+n.Home, "EXO_ENGINE_DIR="+engineDir(n.t), "HF_HUB_CACHE="+n.Home,
		"OLLAMA_MODELS="+n.Home, "EXO_LMSTUDIO_DIRS="+n.Home+"/lmstudio")
	if !n.launch.downloading {
		env = append(env, "EXO_OFFLINE=true", "EXO_MODELS_READ_ONLY_DIRS="+modelsDir(n.t))
	}
	if !n.launch.downloading && showsConverted.Load() {
		env = append(env, "EXO_LMSTUDIO_DIRS="+ggufDir(n.t))
	}
	line := slices.Concat(n.launch.wrapper, []string{n.launch.binary}, args, n.launch.args)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir, cmd.Env = n.Home, slices.Concat(env, n.launch.env)
	return cmd
}

// configuresExo picks out what a developer has set for a node of their own, such as its peers. Only
// the choice of Python applies here too.
func configuresExo(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return name == "OVERRIDE_MEMORY_MB" || (strings.HasPrefix(name, "EXO_") && name != "EXO_PYTHON")
}

// Command returns another command of exo, as a user of the node's computer would run it.
func (n *Node) Command(args ...string) *exec.Cmd {
	cmd, node := exec.Command(n.launch.binary, args...), n.command()
	cmd.Dir, cmd.Env = node.Dir, node.Env
	return cmd
}

// Exo runs such a command on the node's computer, and returns its standard output and error.
func (n *Node) Exo(args ...string) (stdout, stderr string, err error) {
	var out, notes strings.Builder
	cmd := n.Command(args...)
	cmd.Stdout, cmd.Stderr = &out, &notes
	err = n.onHost(cmd.Run)
	return strings.TrimSpace(out.String()), notes.String(), err
}

// MustExo is [Node.Exo] for a command that has to succeed.
func (n *Node) MustExo(args ...string) (stdout string) {
	n.t.Helper()
	stdout, stderr, err := n.Exo(args...)
	if err != nil {
		n.t.Fatalf("exo %s on node %s: %v\n%s%s", strings.Join(args, " "), n.Name, err, stdout, stderr)
	}
	return stdout
}

func (n *Node) onHost(do func() error) error {
	if n.host == nil {
		return do()
	}
	return n.host.Do(do)
}

// Upgrade has the node's next start run this source tree's exo.
func (n *Node) Upgrade() { n.launch.binary = builtBinary(n.t) }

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
