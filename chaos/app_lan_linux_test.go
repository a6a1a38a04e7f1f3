//go:build root && clients

package chaos

import (
	"testing"

	"exo/chaos/internal/rig"
)

func TestAppJoinsANearbyComputer(t *testing.T) {
	c := rig.OnLAN(t)
	d, a, b := newDesktop(t, c), c.Start("a", rig.NoFlags()), c.Start("b", rig.NoFlags())
	app := d.StartApp(a)
	app.See("^Nearby")
	app.See(" · " + b.IP())

	app.Click("^Join a cluster")
	d.Answer("Join a cluster", "exo join "+b.MustExo("invite"), "Return")
	d.AwaitNotice("^Joined the cluster of ")
	app.See(" · 2 nodes$")
}
