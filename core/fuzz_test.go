package core_test

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/core/input"
	"exo/core/mono"
	"exo/core/wire"
)

// FuzzPeer shows that whatever a linked peer sends, a node neither panics nor spins, be it that
// peer's master or its follower. The ids are those in the fixtures, so that mutants of them apply.
func FuzzPeer(f *testing.F) {
	paths, _ := filepath.Glob("../testdata/wire/v1/*.hex")
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		data, _ := hex.DecodeString(strings.TrimSpace(string(text)))
		f.Add(data, true)
		f.Add(data, false)
	}
	f.Fuzz(func(t *testing.T, data []byte, peerLeads bool) {
		peer := cluster.Member{Node: "master", Boot: 42}
		node := core.New(0, core.Config{Self: cluster.Member{Node: "a", Boot: 1}, Profile: cluster.Profile{Backend: cluster.CPU}})
		var now mono.Time
		step := func(after time.Duration, in input.Input) {
			now = now.Add(after)
			if node.Step(now, in); node.NextWake() <= now {
				t.Fatalf("after %T the node wants waking at once", in)
			}
		}
		hear := func(m wire.Message) { step(0, input.Received{From: peer, Message: m}) }

		step(time.Second, input.Wake{})
		step(time.Second, input.Wake{})
		step(0, input.Connected{Peer: "master", Addr: "10.0.0.2:52414", Credentials: cluster.Credentials{Local: true}})
		beat := wire.Heartbeat{Seq: 1, Hears: 1, Election: wire.ElectionState{Session: node.View(now).State.Session}}
		if peerLeads {
			beat.Election = wire.ElectionState{Session: cluster.SessionID{Master: "master", Term: 7}, Members: 2}
			hear(&beat)
			hear(&wire.Snapshot{State: cluster.State{Session: beat.Election.Session}})
		} else {
			hear(&wire.Join{Heartbeat: beat})
		}
		if !node.View(now).Settled {
			t.Fatal("the two did not form a session")
		}

		if boot, message, err := wire.Decode(data); err == nil {
			peer.Boot = boot
			hear(message)
		}
		step(0, input.Generate{Request: "request", Model: "org/model"})
		for range 8 {
			step(time.Second, input.Wake{})
		}
	})
}
