package engine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"exo/core/cluster"
)

func withEnvironment(t *testing.T, s environment) (*Engine, cluster.Environment) {
	const name = "more"
	environments[name] = s
	t.Cleanup(func() { delete(environments, name) })
	e, _ := newEngine(t, fakePython(t, t.TempDir(), "python", nil, `[ "$3" != pip ] || mkdir -p "${0%/bin/*}/lib/python3.12/site-packages"`))
	return e, name
}

func installed(t *testing.T, python string) string {
	t.Helper()
	list, err := os.ReadFile(filepath.Join(python, "../../requirements.txt"))
	if err != nil {
		t.Fatal(err)
	}
	return string(list)
}

func TestAnExtraEnvironmentIsInstalledOnlyWhenNeeded(t *testing.T) {
	e, name := withEnvironment(t, environment{what: "more", requirements: "more==1\n"})
	if err := e.PrepareFor(t.Context(), cluster.TextEnvironment); err != nil {
		t.Fatal(err)
	}
	cmd := e.CommandFor(name)
	if _, err := os.Stat(cmd.Path); err == nil {
		t.Fatal("a text model has installed the environment")
	}
	if err := e.PrepareFor(t.Context(), name); err != nil {
		t.Fatal(err)
	}
	if got := installed(t, cmd.Path); got != "more==1\n" || !slices.Equal(cmd.Args[1:], e.Command().Args[1:]) {
		t.Errorf("installed %q for %v", got, cmd.Args)
	}
	packages := filepath.Join(e.venvOf(name), "lib/python3.12/site-packages")
	link, _ := os.ReadFile(filepath.Join(packages, "exo-runner.pth"))
	if got := filepath.Join(packages, strings.TrimSpace(string(link))); got != filepath.Join(e.paths().venv, "lib/python3.12/site-packages") {
		t.Errorf("the environment also sees %s", got)
	}
}

func TestAnEnvironmentWithItsOwnRuntimeLeavesOutTheRunnersPackages(t *testing.T) {
	e, name := withEnvironment(t, environment{what: "more", requirements: "more==1\n", runtime: "more"})
	if err := e.PrepareFor(t.Context(), name); err != nil {
		t.Fatal(err)
	}
	cmd := e.CommandFor(name)
	if got := installed(t, cmd.Path); got != "more==1\n"+cpuRequirements || !slices.Contains(cmd.Args, "more") {
		t.Errorf("installed %q for %v", got, cmd.Args)
	}
	if _, err := os.Stat(e.Command().Path); err == nil {
		t.Error("the runner's environment was built too")
	}
	wantError(t, e.PrepareFor(t.Context(), "other"), "no packages for other")
}
