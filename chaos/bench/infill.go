package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"exo/chaos/internal/api"
	"exo/chaos/internal/figures"
	"exo/chaos/internal/rig"
)

const (
	coder = "ibm-granite/granite-4.0-350m"
	// agentPrompt is the length of the prompt that an editor has to share the model with, in tokens.
	agentPrompt = 4000
)

// measureInfill times an editor's request while another prefills a long prompt.
func measureInfill(b *bench) {
	rig.Fetch(b, coder)
	for _, count := range []int{1, 2} {
		c := rig.OnLoopback(b)
		var nodes []*rig.Node
		for i := range count {
			nodes = append(nodes, c.Start(fmt.Sprint("editor", i), plain...))
			c.Settle()
			nodes[0].AwaitMeasured()
		}
		n := nodes[0]
		n.PlaceAs(api.Placement{Model: coder, MinNodes: count, Sharding: "Pipeline"})
		n.AwaitReady()
		for _, each := range nodes {
			each.AwaitSpare()
		}
		b.infill(n, 8)
		figure := figures.Figure{Name: fmt.Sprintf("Fill in the middle beside a prefill of 4,000, on %d node(s): first token", count), Unit: "s", Target: figures.AtMost(1.5)}
		b.repeat(func() {
			ctx, release := context.WithCancel(context.Background())
			defer release()
			long := api.Chat{Model: coder, MaxTokens: 1, Messages: []api.Message{{Role: "user", Content: words(agentPrompt)}}}
			_, err := n.API.Begin(ctx, long)
			rig.Check(b, err)
			time.Sleep(time.Second + rand.N(3*time.Second)) // At any point of a chunk.
			asked := time.Now()
			b.infill(n, 1)
			b.record(figure, time.Since(asked).Seconds())
			if n.Metric("exo_requests_in_flight") == 0 {
				b.Fatalf("the long prompt ended too soon")
			}
			release()
			awaitRest(n)
		})
		for _, each := range nodes {
			each.Stop()
		}
	}
}

// infill asks for the middle of a function in a file of about 100 tokens.
func (b *bench) infill(n *rig.Node, tokens int) {
	const before = `import math


def circumference(radius):
    """Return the distance around a circle."""
    return 2 * math.pi * radius


def diagonal(width, height):
    """Return the distance between opposite corners of a rectangle."""
    return math.hypot(width, height)


def area(width, height):
    """Return the area of a rectangle."""
    return`
	body, err := json.Marshal(map[string]any{
		"model": coder, "input_prefix": before, "input_suffix": "\n\n\nprint(area(2, 3), diagonal(2, 3))\n", "n_predict": tokens, "temperature": 0,
	})
	rig.Check(b, err)
	reply, err := n.API.Send(http.MethodPost, "/infill", body)
	if rig.Check(b, err); !strings.Contains(string(reply), `"content":" width`) {
		b.Fatalf("the middle is %s", reply)
	}
}
