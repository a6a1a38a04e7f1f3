package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"exo/chaos/internal/api"
	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

// measureDiskCache times the first token of a long prompt, and then again after its node has restarted.
func measureDiskCache(b *bench) {
	rig.Fetch(b, coder)
	n := rig.OnLoopback(b).Add("agent", rig.Args("--disk-cache", "4GB", coder))
	firstToken := func(chat api.Chat) reply {
		n.Start()
		defer n.Stop()
		n.AwaitReady()
		n.AwaitSpare()
		defer time.Sleep(time.Second) // For the last blocks to reach the disk.
		return b.ask(n.API, chat, nil)
	}
	b.repeat(func() {
		question := api.Message{Role: "user", Content: fmt.Sprint("Notes of day ", rand.Int32(), ":", words(agentPrompt), "\nSay hello.")}
		chat := api.Chat{Model: coder, MaxTokens: 2, Messages: []api.Message{question}}
		cold, warm := firstToken(chat), firstToken(chat)
		const name = "A prompt of 4,000 tokens, first token"
		b.record(figures.Figure{Name: name + ": cold", Unit: "s"}, cold.wait())
		b.record(figures.Figure{Name: name + ": from the disk cache, after a restart", Unit: "s"}, warm.wait())
		b.record(figures.Figure{Name: name + ": cold over cached", Unit: "×", Target: figures.AtLeast(10)}, cold.wait()/warm.wait())
	})
}
