//go:build root && linux

package chaos

import (
	"net/http"
	"os/exec"
	"testing"

	"exo/chaos/internal/rig"
)

// previousRelease is the commit of 0.2.0.
const previousRelease = "0563dbe"

func TestAClusterOfThePreviousReleaseIsWholeAfterTheChangelogsSteps(t *testing.T) {
	if exec.Command("git", "cat-file", "-e", previousRelease+"^{commit}").Run() != nil {
		t.Skipf("this clone lacks commit %s, the previous release; \"git fetch --unshallow\" gets it", previousRelease)
	}
	source := t.TempDir()
	rig.Check(t, exec.Command("sh", "-c", `git -C .. archive "$0" | tar -x -C "$1"`, previousRelease, source).Run())
	// Built as a release is, so that it is cached, whatever its folder.
	t.Setenv("GOFLAGS", "-trimpath")
	t.Setenv("CGO_ENABLED", "0")
	previous, err := rig.Install(source, t.TempDir())
	rig.Check(t, err)
	rig.FetchWith(t, rig.Model, rig.Binary(previous)) // The LAN has no way to a package index.

	for _, keyed := range []bool{false, true} {
		t.Run(map[bool]string{false: "without a key", true: "with a key"}[keyed], func(t *testing.T) {
			c := rig.OnLAN(t)
			a, b := c.Add("a", rig.NoFlags(), rig.Binary(previous)), c.Add("b", rig.NoFlags(), rig.Binary(previous))
			if keyed {
				b.MustExo("key", "set", a.MustExo("key", "create"))
				a.API.Key = a.MustExo("key", "show", "--api")
				b.API.Key = a.API.Key
			}
			a.Start()
			b.Start()
			a.Delete(a.Place(1))
			id := a.Place(2)
			b.AwaitReady()
			before := wantSense(t, b)

			b.Stop()
			b.Upgrade()
			b.Start()
			awaitStatus(c, b, "Upgrade the older one")
			a.Stop()
			a.Upgrade()
			a.Start()
			if !keyed {
				awaitStatus(c, a, "Nearby")
				b.MustExo("join", a.MustExo("invite"))
			}

			c.Settle()
			for _, n := range []*rig.Node{a, b} {
				if kept, _ := n.AwaitReady(); kept != id || wantSense(t, n).Text != before.Text {
					t.Errorf("node %s serves instance %s, not %s, or answers otherwise", n.Name, kept, id)
				}
			}
			caller := b.ClientOf(a)
			_, err := caller.NodeID()
			wantError(t, err, http.StatusUnauthorized, "API key")
			if caller.Key = a.API.Key; !keyed {
				caller.Key = a.MustExo("api-key", "create", "laptop")
			}
			if got, err := caller.NodeID(); err != nil || got != a.ID {
				t.Errorf("with a key, another computer gets %q, %v", got, err)
			}
		})
	}
}
