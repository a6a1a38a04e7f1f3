//go:build root && linux

package chaos

import (
	"strings"
	"sync"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

func TestASplitTakesTheFastCableAndOutlivesIt(t *testing.T) {
	c := rig.OnLAN(t)
	a, b := c.Add("a"), c.Add("b")
	rig.Check(t, c.LAN.Cable())
	a.Start()
	c.Settle()
	b.Start()
	c.Await("both to prefer the cable", func() bool {
		all := a.State().Measurements
		return all[a.ID].Paths[b.ID].IPAddress == "10.79.0.2" && all[b.ID].Paths[a.ID].IPAddress == "10.79.0.1"
	})

	id := a.Place(2)
	a.AwaitReady()
	wantRingOn := func(network string) {
		t.Helper()
		shown, err := a.API.Send("GET", "/instance/"+id, nil)
		if err != nil || !strings.Contains(string(shown), network+"1") || !strings.Contains(string(shown), network+"2") {
			t.Fatalf("want the ring on %s0, and got %s (%v)", network, shown, err)
		}
	}
	wantRingOn("10.79.0.")

	chat := rig.Counting(40)
	want := a.Ask(chat)
	pull := sync.OnceFunc(func() { rig.Check(t, c.LAN.PullCable()) })
	got, err := a.API.Stream(t.Context(), chat, func(sofar api.Answer) {
		if len(sofar.Tokens) >= 10 {
			pull()
		}
	})
	rig.Check(t, err)
	rig.Check(t, got.Differs(want))
	wantRingOn("10.78.0.")
}
