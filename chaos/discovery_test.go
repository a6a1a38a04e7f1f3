//go:build root && linux

package chaos

import (
	"testing"

	"exo/chaos/internal/rig"
)

func TestSecondNodeFindsTheFirstByItself(t *testing.T) {
	c := rig.OnLAN(t)
	a := c.Serve("a")
	whole, _ := a.AwaitReady()
	alone := wantSense(t, a)

	b := c.Start("b")
	if master := c.Settle(); master != a {
		t.Errorf("the newcomer has unseated the master")
	}

	b.AwaitReady()
	b.Delete(whole)
	b.Place(2)
	wantSplit(t, c, a, b, capitalOfFrance, alone)
}
