package node

import (
	"strings"
	"testing"

	"exo/core"
	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/core/wire"
	"exo/http/metrics"
)

func TestAMessageThatCannotBeDecodedIsDroppedWithAnEvent(t *testing.T) {
	var dropped []string
	n := &Node{loop: newLoop(core.Config{Self: cluster.Member{Node: "a", Boot: 1}}, metrics.New("test"), func(e effect.Effect) {
		if event, ok := e.(effect.Event); ok && event.Kind == effect.EventUnreadable {
			dropped = append(dropped, event.Text)
		}
	})}
	go n.run()
	whole := wire.Encode(7, &wire.Heartbeat{Seq: 1})
	n.receive("b", whole)
	n.receive("b", whole[:len(whole)-1])
	n.emit(input.Shutdown{})
	<-n.stopped

	if len(dropped) != 1 || !strings.Contains(dropped[0], "from node b") {
		t.Errorf("the events are %q", dropped)
	}
}
