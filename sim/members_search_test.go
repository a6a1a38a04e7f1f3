package sim

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"exo/sim/internal/world"
)

// TestRemovalsAtRandom removes a lost laptop amid partitions, crashes and message loss, with a stranger on
// the network. The world checks throughout that messages and prompts reach only members.
func TestRemovalsAtRandom(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			w := world.New(t, seed)
			random := w.Random()
			nodes := fresh(w, []string{"a", "b", "c", "d", "e", "f"}[:3+random.IntN(4)]...)
			for i := 1; i < len(nodes); i++ {
				pick(random, nodes[:i]).Admit(nodes[i])
			}
			w.Settle()
			nodes[0].Serve(tiny, len(nodes))
			laptop := pick(random, nodes)
			rest := slices.DeleteFunc(slices.Clone(nodes), func(n *world.Node) bool { return n == laptop })
			w.Outsiders = append(fresh(w, "stranger"), laptop)

			w.Weather = world.Weather{Loss: random.IntN(10), Duplication: 5, Reordering: 5, Jitter: 20 * time.Millisecond}
			remover, removeAt := pick(random, rest), random.IntN(10)
			var removal *world.Call
			for step := range 20 {
				switch victim := pick(random, nodes); random.IntN(4) {
				case 0:
					w.Isolate(victim, pick(random, nodes))
				case 1:
					w.Heal()
				case 2:
					victim.Crash()
					w.After(time.Duration(random.IntN(8000))*time.Millisecond, victim.Start)
				}
				if remover.Up() && step >= removeAt && (removal == nil || (removal.Answer != nil && removal.Code() != "")) {
					removal = remover.Remove(laptop)
				}
				if client := pick(random, rest); client.Up() {
					chats(client, tiny, 1, 20)
				}
				w.Run(time.Duration(random.IntN(5000)) * time.Millisecond)
			}

			w.Weather = world.Weather{}
			w.Heal()
			w.Run(10 * time.Second)
			remover.Remove(laptop).Want("")
			w.Run(10 * time.Second)
			w.Settle()
			wantAlone(t, laptop)
			for _, n := range rest {
				if len(n.Members()) != len(rest) {
					t.Fatalf("%s counts %v as members", n.Name, n.Members())
				}
				w.WantWhole(time.Minute, chats(n, tiny, 1, 3)...)
			}
		})
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
