package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"exo/cmd/internal/local"
	"exo/cmd/internal/node"
	"exo/cmd/internal/service"
	"exo/cmd/internal/settings"
	"exo/cmd/internal/uninstall"
)

// In this computer's home, the user has chosen one folder for the engine and the models, and uses it for more.
var (
	exosPrograms = []string{
		".config/autostart/exo.desktop", ".config/systemd/user/exo.service",
		"ai/venv-0123456789abcdef/bin/python", "ai/venv-0123456789abcdef.lock", "ai/kernels/avx2-0123456789abcdef.so",
		"ai/kernels/avx2-0123456789abcdef.so.lock", "ai/uv-0123456789abcdef/uv", "ai/uv-0123456789abcdef.lock",
		"ai/llama.cpp/source-0123456789abcdef.tar.gz", "ai/python/.lock", "ai/python/cpython-3.13.1-linux-x86_64-gnu/bin/python3",
	}
	exosModels = []string{"ai/org--tiny/.exo-manifest.json", "ai/org--tiny/config.json"}
	keptFiles  = []string{
		"exo/node.key", "exo/event_log/cluster/EXO_FORMAT", "exo/notes.txt", "systemctl",
		"ai/llama.cpp/CMakeLists.txt", "ai/run-0123456789abcdef/loss.csv", "ai/me--mine/config.json",
		"shared/org--tiny/.exo-manifest.json", "shared/org--tiny/config.json",
	}
)

// A computer is an installation in a temporary home. It never includes the system's service.
type computer struct {
	uninstall.Installation
	t    *testing.T
	home string
}

func newComputer(t *testing.T) *computer {
	newHome(t)
	home := t.TempDir()
	for name, path := range map[string]string{
		"HOME": "", "PATH": "", "XDG_CONFIG_HOME": ".config", "EXO_HOME": "exo",
		"EXO_ENGINE_DIR": "ai", "EXO_DEFAULT_MODELS_DIR": "ai", "EXO_MODELS_READ_ONLY_DIRS": "shared",
	} {
		t.Setenv(name, filepath.Join(home, path))
	}
	contents := map[string]string{
		".exo-manifest.json": `{"format": 1, "files": [{"path": "config.json", "size": 2}]}`, "config.json": "{}", "systemctl": "#!/bin/sh\n",
	}
	var errs []error
	for _, name := range slices.Concat(exosPrograms, exosModels, keptFiles) {
		path := filepath.Join(home, name)
		errs = append(errs, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(contents[filepath.Base(name)]), 0o700))
	}
	s, err := settings.FromEnvironment()
	manager, managerErr := service.Find("linux", false)
	if err := errors.Join(append(errs, err, managerErr)...); err != nil {
		t.Fatal(err)
	}
	manager.File = filepath.Join(home, exosPrograms[1]) // macOS has another folder for settings.
	return &computer{t: t, home: home, Installation: uninstall.Installation{
		Paths: s.Paths, Models: node.OpenModels(s, nil), Program: "/opt/my exo/exo",
		Login: service.LoginItem{File: filepath.Join(home, exosPrograms[0])}, Services: []uninstall.Service{{Manager: manager, Name: "the service"}},
	}}
}

func (c *computer) uninstall(args, stdin, wantErr string) string {
	c.t.Helper()
	find := func(*cobra.Command, settings.Settings) (uninstall.Installation, error) { return c.Installation, nil }
	return execute(c.t, uninstallCommand(find), args, stdin, wantErr)
}

func (c *computer) wantFiles(groups ...[]string) {
	c.t.Helper()
	var got []string
	err := fs.WalkDir(os.DirFS(c.home), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(name) != ".pid" {
			got = append(got, name)
		}
		return err
	})
	slices.Sort(got)
	if want := slices.Sorted(slices.Values(slices.Concat(groups...))); err != nil || !slices.Equal(got, want) {
		c.t.Fatalf("the home has %q, want %q (%v)", got, want, err)
	}
}

func TestUninstallRemovesOnlyWhatExoMade(t *testing.T) {
	for _, test := range []struct {
		args, stdin string
		modelsLeft  []string
	}{
		{"", "y\ny\n", nil}, {"", "YES\r\n\n", exosModels}, {"--keep-models", "y\ny\n", exosModels}, {"--delete-models", "y\n", nil},
		{"--yes", "", exosModels}, {"--yes --delete-models", "", nil},
	} {
		c := newComputer(t)
		report := c.uninstall(test.args, test.stdin, "")
		c.wantFiles(keptFiles, test.modelsLeft)
		for _, want := range []string{"removed the service", "removed the login item", "removed the engine", "rm -r " + c.Paths.Identity + "\n", c.Paths.EventLog, c.Program} {
			if !strings.Contains(report, want) {
				t.Errorf("%+v: the report lacks %q:\n%s", test, want, report)
			}
		}
		if again := c.uninstall("--yes", "", ""); strings.Contains(again, "removed") {
			t.Errorf("a second run says:\n%s", again)
		}
	}
}

func TestUninstallChangesNothingWithoutConsent(t *testing.T) {
	c := newComputer(t)
	c.uninstall("", "\n", "nothing was removed")
	c.uninstall("", "", "--yes")
	c.uninstall("", "y\n", "--yes")
	c.uninstall("--yes --keep-models --delete-models", "", "none of the others")
	if plan := c.uninstall("--dry-run --yes --delete-models", "", ""); !strings.Contains(plan, "1 downloaded model") || !strings.Contains(plan, c.Paths.Engine) {
		t.Errorf("the plan is:\n%s", plan)
	}
	c.Services[0].AsRoot = "service uninstall --system"
	c.uninstall("--yes", "", "sudo '/opt/my exo/exo' service uninstall --system")
	c.wantFiles(exosPrograms, exosModels, keptFiles)

	c.IsRoot = true
	c.uninstall("--yes", "", "")
	c.wantFiles(exosModels, keptFiles)
}

func TestUninstallLeavesWhatIsInUse(t *testing.T) {
	c := newComputer(t)
	c.Services = nil
	for file, want := range map[string]string{c.Paths.PIDFile: "a node is running", local.AppPIDFile(c.Paths): "exo-app is running"} {
		unlock, err := lockPIDFile(file)
		if err != nil {
			t.Fatal(err)
		}
		c.uninstall("--yes --delete-models", "", want)
		unlock()
	}
	anotherNode := flock.New(filepath.Join(c.Paths.Engine, "venv-0123456789abcdef"), flock.SetFlag(os.O_RDONLY))
	if err := anotherNode.RLock(); err != nil {
		t.Fatal(err)
	}
	defer anotherNode.Close()
	c.uninstall("--yes --delete-models", "", "another exo is using")
	c.wantFiles(exosPrograms, exosModels, keptFiles)
}
