package sim

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"exo/core/effect"
	"exo/core/wire"
	"exo/sim/internal/world"
)

func TestLargePromptsTakeTurnsAndTheirChoicesShareThem(t *testing.T) {
	w := world.New(t, 1)
	nodes, _ := fronted(w)
	front, text := nodes[2], strings.Repeat("x", 9<<20)
	var sentAt []time.Duration
	w.Garble = func(_, _ *world.Node, m wire.Message) bool {
		if d, ok := m.(*wire.Dispatch); ok && len(d.Job.Prompt.Messages) > 1 {
			sentAt = append(sentAt, w.Now())
		}
		return false
	}
	var streams []*world.Stream
	for i := range 3 * 4 {
		streams = append(streams, front.Chat(world.Chat{Model: tiny, Answer: 5, Turns: []string{text}, PromptID: strconv.Itoa(i / 4)}))
	}
	w.WantWhole(2*time.Second, append(streams, chats(front, tiny, 1, 5)...)...)

	if len(sentAt) != 3 || sentAt[0] == sentAt[1] || sentAt[1] == sentAt[2] {
		t.Fatalf("the large prompts were sent at %v", sentAt)
	}
	w.WantNoEvent(effect.EventResume)
}

func TestChoicesAreSentAgainIfTheirPromptIsLost(t *testing.T) {
	w := world.New(t, 1)
	nodes, _ := fronted(w)
	lost := 0
	w.Garble = func(_, _ *world.Node, m wire.Message) bool {
		if d, ok := m.(*wire.Dispatch); ok && d.SamePromptAs == 0 && lost < 2 {
			lost++
			return true
		}
		return false
	}
	var streams []*world.Stream
	for range 4 {
		streams = append(streams, nodes[2].Chat(world.Chat{Model: tiny, Answer: 5, PromptID: "one"}))
	}
	w.WantWhole(6*time.Second, streams...)
	w.WantEvent(effect.EventResume, "")
}

func TestEchoesThatWereLostAreSentAgainInMessagesThatFit(t *testing.T) {
	w := world.New(t, 1)
	nodes := w.Cluster("a", "b")
	host, front := nodes[0].Rank(nodes[0].Serve(tiny, 1), 0).Node(), nodes[0]
	if front == host {
		front = nodes[1]
	}
	var streams []*world.Stream
	for range 8 {
		streams = append(streams, front.Chat(world.Chat{Model: tiny, Prompt: 100, Answer: 50, Echo: true}))
	}
	w.RunUntil("the jobs have begun", func() bool { return host.Runners()[0].Jobs() == len(streams) })
	w.CutOneWay(host, front)
	w.Run(2 * time.Second)
	w.Heal()
	w.WantWhole(time.Minute, streams...)
	w.WantNoEvent(effect.EventResume, effect.EventUnreadable)
}
