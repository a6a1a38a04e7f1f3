//go:build clients

package chaos

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

var disaggregating = rig.Args("--disaggregation", "--no-prefix-cache")

// longCount has the model continue a count of over 1,200 tokens, which it can only if the whole prompt was
// prefilled.
func longCount() api.Chat {
	var count strings.Builder
	for i := 1; i <= 280; i++ {
		fmt.Fprintf(&count, " %d,", i)
	}
	chat := rig.Counting(24)
	chat.Messages[1].Content = strings.TrimSpace(count.String())
	return chat
}

// Node b is in both instances, so one cache goes over the mesh and another stays within a node.
func TestAPromptPrefilledByAnotherSplitGivesTheSameText(t *testing.T) {
	c := rig.OnLoopback(t)
	a, b, d := c.Start("a", disaggregating), c.Start("b", disaggregating), c.Start("d", disaggregating)
	c.Settle()
	d.Pin("decoder", rig.Model, []*rig.Node{d, b}, 0, 20, 30)
	local := d.Ask(longCount())
	if !strings.HasPrefix(local.Text, " 281, 282,") {
		t.Fatalf("the model says %v", local)
	}
	d.Pin("reader", rig.Model, []*rig.Node{a, b}, 0, 8, 30)
	d.Link("reader", "decoder")

	rig.Check(t, a.Ask(longCount()).Differs(local))
	if sent, failed := d.Metric("exo_delegated_prefills_total"), d.Metric("exo_delegated_prefill_failures_total"); sent != 1 || failed != 0 {
		t.Fatalf("%v prompts were prefilled remotely, and %v fell back", sent, failed)
	}

	before := a.State().Instances["reader"].Ranks[0].Progress
	answers := make(chan error)
	go func() {
		answer, err := d.API.Stream(context.Background(), longCount(), nil)
		if err == nil {
			err = answer.Differs(local)
		}
		answers <- err
	}()
	c.Await("the reader to be under way", func() bool { return a.State().Instances["reader"].Ranks[0].Progress > before })
	a.SignalRunner(syscall.SIGKILL)
	rig.Check(t, <-answers)
	if failed, resumed := d.Metric("exo_delegated_prefill_failures_total"), d.Metric("exo_resumed_requests_total"); failed != 1 || resumed != 0 {
		t.Fatalf("%v prompts were taken back, and %v requests resumed", failed, resumed)
	}
}
