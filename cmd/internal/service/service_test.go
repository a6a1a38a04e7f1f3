package service

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const awkward = `--namespace=a "b" \n 100%h $HOME ${HOME} <&> é ;`

// fakeTools replaces systemctl and launchctl with scripts that fail if an argument is failOn.
func fakeTools(t *testing.T, failOn string) (calls func() string) {
	dir := t.TempDir()
	for name, value := range map[string]string{"HOME": dir, "XDG_CONFIG_HOME": "", "PATH": dir} {
		t.Setenv(name, value)
	}
	root = dir
	t.Cleanup(func() { root = "/" })
	script := "#!/bin/sh\necho \"$*\" >> \"$HOME/calls\"\ncase \"$*\" in *" + failOn + "*) echo refused; exit 1;; esac\n"
	for _, tool := range []string{"systemctl", "launchctl"} {
		must(t, os.WriteFile(filepath.Join(dir, tool), []byte(script), 0o700))
	}
	return func() string {
		text, _ := os.ReadFile(filepath.Join(dir, "calls"))
		return string(text)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestInstallAndUninstall(t *testing.T) {
	for goos, want := range map[string][]string{
		"linux":  {"--user enable exo.service", "--user restart exo.service", "--user disable --now exo.service"},
		"darwin": {"bootstrap gui/", "exo.node.plist\nbootout gui/"},
	} {
		calls := fakeTools(t, "bootout") // It fails where nothing is loaded.
		m, err := Find(goos, false)
		must(t, err)
		must(t, m.Install(t.Context(), Node{Command: []string{"/bin/exo", "run"}}))
		installed := m.Installed()
		must(t, m.Uninstall(t.Context()))
		if !installed || m.Installed() || slices.ContainsFunc(want, func(call string) bool { return !strings.Contains(calls(), call) }) {
			t.Errorf("%s: the calls were:\n%s", goos, calls())
		}
	}
}

func TestAFailedInstallLeavesNothing(t *testing.T) {
	fakeTools(t, "restart")
	m, err := Find("linux", false)
	must(t, err)
	for want, word := range map[string]string{"refused": "run", "cannot hold": "a\nExecStartPost=/bin/true"} {
		if err := m.Install(t.Context(), Node{Command: []string{"/bin/exo", word}}); err == nil || !strings.Contains(err.Error(), want) || m.Installed() {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	dir := t.TempDir()
	program, file := filepath.Join(dir, "my 100% $exo"), filepath.Join(dir, unitName)
	text, err := unit(Node{Command: []string{program, awkward}, Environment: []string{"EXO_X=" + awkward}, User: "root"}, true)
	if want := `"--namespace=a \"b\" \\n 100%%h $HOME ${HOME} <&> é ;"`; err != nil || !strings.Contains(text, `ExecStart=":`) || !strings.Contains(text, want) {
		t.Fatalf("got %s, %v", text, err)
	}
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip(err)
	}
	must(t, os.WriteFile(program, []byte("#!/bin/sh\n"), 0o700))
	must(t, os.WriteFile(file, []byte(text), 0o644))
	if output, err := exec.Command("systemd-analyze", "verify", file).CombinedOutput(); err != nil || strings.Contains(string(output), unitName) {
		t.Errorf("%v: %s", err, output)
	}
}

func TestPlistlibReadsTheSameWords(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip(err)
	}
	text := plist(label, Node{Command: []string{"/it's/exo", awkward}, Environment: []string{"EXO_X=" + awkward}, User: "a&b"})
	python := exec.Command("python3", "-c", "import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))")
	python.Stdin = strings.NewReader(text)
	output, err := python.Output()
	must(t, err)
	var got struct {
		ProgramArguments     []string
		EnvironmentVariables map[string]string
		UserName             string
	}
	must(t, json.Unmarshal(output, &got))
	if !slices.Equal(got.ProgramArguments, []string{"/it's/exo", awkward}) || got.EnvironmentVariables["EXO_X"] != awkward || got.UserName != "a&b" {
		t.Errorf("got %+v", got)
	}
}

func TestTheServiceGetsTheHubsPathsButNoToken(t *testing.T) {
	for name, value := range map[string]string{"CUDA_HOME": "/cuda", "SECRETS": "/run/secrets", "HF_TOKEN_PATH": "$SECRETS/hub", "HUGGINGFACE_HUB_CACHE": "/hub", "HUGGING_FACE_HUB_TOKEN": "x"} {
		t.Setenv(name, value)
	}
	kept, withheld := Environment()
	if !slices.Contains(kept, "CUDA_HOME=/cuda") || !slices.Contains(kept, "HF_TOKEN_PATH=/run/secrets/hub") || !slices.Contains(kept, "HUGGINGFACE_HUB_CACHE=/hub") || !slices.Contains(withheld, "HUGGING_FACE_HUB_TOKEN") {
		t.Errorf("it gets %q, and not %q", kept, withheld)
	}
}

func TestOnlyTheServicesOwnProcessIsUnderLaunchd(t *testing.T) {
	if !startedByLaunchd(label, 1) || startedByLaunchd(label, 4242) || startedByLaunchd("", 1) {
		t.Error("the node was taken for its child or for a daemon, or one of those for the node")
	}
}

func TestASystemServiceMayInhibitSleep(t *testing.T) {
	fakeTools(t, "none")
	m, err := Find("linux", true)
	must(t, err)
	node := Node{Command: []string{"/bin/exo", "run"}, User: "ann"}
	must(t, m.Install(t.Context(), node)) // Without polkit.
	must(t, os.MkdirAll(filepath.Dir(m.polkitRule), 0o755))
	must(t, m.Install(t.Context(), node))
	if rule, _ := os.ReadFile(m.polkitRule); !strings.Contains(string(rule), `inhibit-block-sleep" && subject.user == "ann"`) {
		t.Errorf("the rule is %q", rule)
	}
	must(t, m.Uninstall(t.Context()))
	if _, err := os.Stat(m.polkitRule); err == nil {
		t.Error("the rule is left")
	}
}

func TestAMacsDaemonsAreTheSystems(t *testing.T) {
	calls := fakeTools(t, "bootout")
	node, err := Find("darwin", true)
	must(t, err)
	for name, m := range map[string]Manager{label: node, rdmaLabel: RDMA(`echo undone >> "$HOME/calls"`)} {
		must(t, m.Install(t.Context(), Repeating("true; ")))
		must(t, m.Uninstall(t.Context()))
		if want := "bootstrap system " + root + "/Library/LaunchDaemons/" + name + ".plist\nbootout system/" + name; !strings.Contains(calls(), want) {
			t.Errorf("the calls were:\n%s", calls())
		}
	}
	if !strings.Contains(calls(), rdmaLabel+"\nundone") {
		t.Errorf("the calls were:\n%s", calls())
	}
}
