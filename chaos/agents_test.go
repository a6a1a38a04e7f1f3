//go:build clients && linux

package chaos

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

const scriptedModel = "test/scripted"

// An agent is how a real client is run once, and how a model calls its tools.
type agent struct {
	name string
	args []string
	// config is a file of the user's that names another server and model. It must neither win nor change.
	config, settings string
	// compaction matches its request for a summary.
	compaction string
	// context is small enough to fill soon.
	context int
	read    func(path string) string
	edit    func(path, from, to string) string
}

var agents = []agent{
	{
		name: "claude", args: []string{"--permission-mode", "acceptEdits", "--print"},
		config: ".claude/settings.json", settings: `{"model": "other", "env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "ANTHROPIC_AUTH_TOKEN": "exo-key-other"}}`,
		compaction: `create a detailed summary`, context: 65536,
		read: func(path string) string { return toolCall("Read", "file_path", path) },
		edit: func(path, from, to string) string {
			return toolCall("Edit", "file_path", path, "old_string", from, "new_string", to)
		},
	},
	{
		name: "codex", args: []string{"exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "--config", "hide_agent_reasoning=true"},
		config: ".codex/config.toml", settings: "model = \"gpt-5\"\nmodel_provider = \"ollama\"\n",
		compaction: `CONTEXT CHECKPOINT COMPACTION`, context: 32768,
		read: func(path string) string { return toolCall("exec_command", "cmd", "cat "+path) },
		edit: func(path, from, to string) string {
			return toolCall("exec_command", "cmd", fmt.Sprintf("apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: %s\n@@\n-%s\n+%s\n*** End Patch\nEOF", path, from, to))
		},
	},
	{
		name: "opencode", args: []string{"run"},
		config: ".config/opencode/opencode.json", settings: `{"$schema": "https://opencode.ai/config.json", "model": "openai/gpt-5"}`,
		compaction: `<conversation>`, context: 32768,
		read: func(path string) string { return toolCall("read", "filePath", path) },
		edit: func(path, from, to string) string {
			return toolCall("edit", "filePath", path, "oldString", from, "newString", to)
		},
	},
}

// toolCall writes a call as Granite does.
func toolCall(name string, namesAndValues ...string) string {
	var arguments []string
	for pair := range slices.Chunk(namesAndValues, 2) {
		arguments = append(arguments, fmt.Sprintf("%q: %q", pair[0], pair[1]))
	}
	return fmt.Sprintf("<tool_call>\n{\"name\": %q, \"arguments\": {%s}}\n</tool_call>", name, strings.Join(arguments, ", "))
}

// A scriptStep is what the model says once the conversation has its cue, and no later step's.
type scriptStep struct {
	Cue string `json:"cue"`
	Say string `json:"say"`
	// Kill has the runner killed when it has said most of it.
	Kill bool `json:"kill"`
}

// A scriptedAnswer is a line of the runner's journal.
type scriptedAnswer struct {
	Kind                 string
	Step, Prompt, Cached int
	Resumed              bool
}

func isSummary(answer scriptedAnswer) bool { return answer.Kind == "summary" }

// A workshop is a cluster on a network that leads nowhere, whose model follows a script.
type workshop struct {
	*rig.Cluster
	front                 *rig.Node
	programs, script, key string
}

func newWorkshop(t *testing.T, nodes int) workshop {
	const granite = "ibm-granite/granite-4.0-350m"
	w, models := workshop{programs: rig.NodePrograms(t, "agents"), script: t.TempDir()}, t.TempDir()
	build := exec.Command(rig.Fetch(t, granite), "-B", "agents/tiny_model.py", rig.ModelDir(t, granite), filepath.Join(models, "test--scripted"))
	build.Stderr = t.Output()
	rig.Check(t, build.Run())
	w.Cluster = rig.OnLAN(t)
	w.front = startNodes(w.Cluster, nodes, rig.Keyed(rig.NewKey(t)), rig.RunnersFrom(t, "agents/scripted.py"),
		rig.Env("AGENT_SCRIPT", w.script), rig.Env("EXO_MODELS_READ_ONLY_DIRS", models))[nodes-1]
	w.front.AwaitCopyOn(w.front)
	w.front.MustExo("load", scriptedModel, "--nodes", fmt.Sprint(nodes))
	w.key = w.front.MustExo("api-key", "create", "agent")
	return w
}

// A task is to follow clues through some notes of so many lines, and then to edit a file.
type task struct {
	notes, lines int
	kill         bool
	// shrink, if set, lowers the context once the model has answered the agent.
	shrink func()
}

func writeFile(t *testing.T, path, text string) {
	rig.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Check(t, os.WriteFile(path, []byte(text), 0o600))
}

// write puts the task's files in a folder. Each has the cue for the next step, so the agent has to read it.
func (k task) write(t *testing.T, a agent, dir string) (steps []scriptStep) {
	cue := "clue-start"
	for note := range k.notes {
		path, text := filepath.Join(dir, fmt.Sprintf("note%d.txt", note)), ""
		steps, cue = append(steps, scriptStep{Cue: cue, Say: a.read(path)}), fmt.Sprintf("clue-%03d", note)
		for line := range k.lines {
			text += fmt.Sprintf("On day %d of year %d the tide rose over the old stone pier and fell again.\n", line, note)
		}
		writeFile(t, path, text+cue+"\n")
	}
	path := filepath.Join(dir, "greeting.txt")
	writeFile(t, path, "clue-greeting\nHelo, wörld\n")
	return append(steps,
		scriptStep{Cue: cue, Say: "Now the greeting.\n" + a.read(path)},
		scriptStep{Cue: "clue-greeting", Say: a.edit(path, "Helo, wörld", "Hello, wörld, and good morning to all who read this"), Kill: k.kill},
		scriptStep{Cue: "good morning to all", Say: "The greeting is mended."},
	)
}

// run has an agent do a task, and returns what the model answered.
func (w workshop) run(t *testing.T, a agent, k task, launch ...string) (journal []scriptedAnswer) {
	home, dir := t.TempDir(), t.TempDir()
	script, err := json.Marshal(map[string]any{"compaction": a.compaction, "steps": k.write(t, a, dir)})
	rig.Check(t, err)
	writeFile(t, filepath.Join(w.script, "script.json"), string(script))
	writeFile(t, filepath.Join(w.script, "journal.jsonl"), "")
	writeFile(t, filepath.Join(home, a.config), a.settings)
	proxy, asked := w.refusingProxy()

	cmd := w.front.Command(slices.Concat([]string{"launch", a.name}, launch, []string{"--"}, a.args, []string{"Mend the greeting. Begin at clue-start."})...)
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = []string{
		"PATH=" + w.programs + ":" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + t.TempDir(), "EXO_HOME=" + w.front.Home, "EXO_API_KEY=" + w.key,
		"HTTP_PROXY=" + proxy, "HTTPS_PROXY=" + proxy, "http_proxy=" + proxy, "https_proxy=" + proxy,
		"npm_config_offline=true", // OpenCode installs the library for its plugins at its first start.
	}
	process, err := w.front.Spawn(cmd)
	rig.Check(t, err)
	t.Cleanup(func() {
		if !process.Exited() {
			_ = syscall.Kill(-process.Pid(), syscall.SIGKILL)
		}
	})
	if k.shrink != nil {
		w.Await("the first answer", func() bool { return process.Exited() || len(w.journal()) > 0 })
		k.shrink()
	}
	w.awaitExit(process)
	// OpenCode reports a refused prompt in its status, even once it has recovered.
	status, lines := process.ExitCode(), w.journal()
	if k.shrink != nil && a.name == "opencode" {
		status = 0
	}
	for line := range bytes.Lines(lines) {
		journal = append(journal, scriptedAnswer{})
		rig.Check(t, json.Unmarshal(line, &journal[len(journal)-1]))
	}
	t.Logf("%v", journal)
	if greeting, _ := os.ReadFile(filepath.Join(dir, "greeting.txt")); status != 0 || !strings.Contains(process.Output(), "The greeting is mended.") ||
		string(greeting) != "clue-greeting\nHello, wörld, and good morning to all who read this\n" {
		t.Fatalf("%s ended with status %d, and the file has %q:\n%s", a.name, status, greeting, process.Output()[max(len(process.Output())-3000, 0):])
	}
	if settings, _ := os.ReadFile(filepath.Join(home, a.config)); string(settings) != a.settings {
		t.Errorf("%s now has %s", a.config, settings)
	}
	if hosts := asked(); len(hosts) > 0 {
		t.Errorf("%s tried to reach %q", a.name, hosts)
	}
	return journal
}

// awaitExit waits for as long as the model goes on answering.
func (w workshop) awaitExit(process *proc.Process) {
	for !process.Exited() {
		before := len(w.journal())
		w.Await("the agent's next turn", func() bool { return process.Exited() || len(w.journal()) > before })
	}
}

func (w workshop) journal() []byte {
	lines, _ := os.ReadFile(filepath.Join(w.script, "journal.jsonl"))
	return lines
}

// refusingProxy returns the URL of a proxy that passes nothing on, and a way to learn what it was asked for.
func (w workshop) refusingProxy() (url string, asked func() []string) {
	var hosts []string
	var mu sync.Mutex
	listener := w.front.Listen()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			hosts = append(hosts, r.Host)
			w.WriteHeader(http.StatusForbidden)
		}))
	}()
	return "http://" + listener.Addr().String(), func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(hosts)
	}
}

// wantCached checks each turn against the one before it, unless a summary or a new runner came between them.
func wantCached(t *testing.T, journal []scriptedAnswer) {
	previous, least, checked := 0, 1.0, 0
	for _, answer := range journal {
		if isSummary(answer) {
			previous = 0
		} else if answer.Kind == "turn" {
			if previous > 0 && !answer.Resumed {
				least, checked = min(least, float64(answer.Cached)/float64(previous)), checked+1
			}
			previous = answer.Prompt
		}
	}
	if t.Logf("in %d turns, at least %.1f%% of the previous prompt was cached", checked, 100*least); least < 0.95 || checked < 2 {
		t.Error("that is too little")
	}
}

// eachAgent makes no subtests, since the rig stops the test that it was made in.
func eachAgent(t *testing.T, test func(agent)) {
	for _, a := range agents {
		t.Log(a.name)
		test(a)
	}
}

func TestAgentsEditAFileOnOneNode(t *testing.T) {
	w := newWorkshop(t, 1)
	eachAgent(t, func(a agent) { wantCached(t, w.run(t, a, task{notes: 2, lines: 20})) })
}

func TestAgentsEditAFileOnASplitThroughAKilledRunner(t *testing.T) {
	w := newWorkshop(t, 2)
	w.front.MustExo("alias", "coder", scriptedModel)
	eachAgent(t, func(a agent) {
		journal := w.run(t, a, task{notes: 2, lines: 20, kill: true}, "--model", "coder")
		if wantCached(t, journal); !slices.ContainsFunc(journal, func(answer scriptedAnswer) bool { return answer.Resumed }) {
			t.Error("no answer was resumed")
		}
	})
}

func TestAgentsCompactAndGoOn(t *testing.T) {
	w := newWorkshop(t, 2)
	eachAgent(t, func(a agent) {
		w.front.MustExo("load", scriptedModel, "--nodes", "2", "--context", fmt.Sprint(a.context))
		journal := w.run(t, a, task{notes: a.context / 3500, lines: 180})
		if wantCached(t, journal); !slices.ContainsFunc(journal, isSummary) || strings.Contains(w.front.Log(), "outcome=rejected") {
			t.Error("nothing was compacted in time")
		}
	})
}

// The context shrinks after the agent has been told its size, as it does when memory runs short.
func TestAgentsCompactWhenAPromptIsRefused(t *testing.T) {
	w := newWorkshop(t, 1)
	eachAgent(t, func(a agent) {
		if a.name == "codex" {
			return // It ends its turn, and leaves it to the user to compact.
		}
		w.front.MustExo("alias", "coder", scriptedModel)
		shrink := func() { w.front.MustExo("alias", "coder", scriptedModel, "--context", "30000") }
		before := len(w.front.Log())
		journal := w.run(t, a, task{notes: 8, lines: 180, shrink: shrink}, "--model", "coder")
		if !strings.Contains(w.front.Log()[before:], "outcome=rejected") || !slices.ContainsFunc(journal, isSummary) {
			t.Error("nothing was refused, or nothing compacted")
		}
	})
}
