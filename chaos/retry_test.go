package chaos

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

func TestARetryOnAnotherNodeFindsItsPromptCached(t *testing.T) {
	c := rig.OnLoopback(t)
	a, b := c.Start("a"), c.Start("b")
	front := c.Start("front", rig.Args("--no-worker"))
	c.Settle()
	// With two replicas, the retry has to be routed to the one that has the prompt.
	a.Pin("one", rig.Model, []*rig.Node{a}, 0, 30)
	b.Pin("two", rig.Model, []*rig.Node{b}, 0, 30)

	for i, key := range []string{"", a.MustExo("api-key", "create", "ann")} {
		for _, other := range []*rig.Node{a, b} {
			chat := rig.Counting(2000)
			chat.Messages[0].Content = fmt.Sprint(other.Name, i, strings.Repeat("0123456789", 28)+" Count.")
			first, retry := front.API, other.API
			first.Key, retry.Key = key, key
			kill := sync.OnceFunc(front.Kill)
			if _, err := first.Stream(t.Context(), chat, func(api.Answer) { kill() }); err == nil {
				t.Fatal("the answer had ended before its node did")
			}
			chat.MaxTokens = 1
			answer, err := retry.Complete(chat)
			// The first try still runs, and shares its prompt.
			if rig.Check(t, err); answer.CachedTokens < 256 {
				t.Errorf("on node %s with key %.8q, %d of %d tokens were cached", other.Name, key, answer.CachedTokens, answer.Usage.PromptTokens)
			}
			front.Start()
			c.Settle()
		}
	}
}
