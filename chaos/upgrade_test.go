//go:build clients && linux

package chaos

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"exo/chaos/internal/rig"
)

// previousRelease is the commit of 0.1.0.
const previousRelease = "118aeaa"

func TestAClusterWithThePreviousReleaseServesASplitModel(t *testing.T) {
	if exec.Command("git", "cat-file", "-e", previousRelease+"^{commit}").Run() != nil {
		t.Skipf("this clone lacks commit %s, the previous release; \"git fetch --unshallow\" gets it", previousRelease)
	}
	source := t.TempDir()
	runIn(t, "..", "sh", "-c", `git archive "$0" | tar -x -C "$1"`, previousRelease, source)
	// Built as a release is, so that it is cached, whatever its folder.
	t.Setenv("GOFLAGS", "-trimpath")
	t.Setenv("CGO_ENABLED", "0")
	previous, err := rig.Install(source, t.TempDir())
	rig.Check(t, err)

	for _, oldLeads := range []bool{true, false} {
		t.Run(fmt.Sprintf("the old node is master: %v", oldLeads), func(t *testing.T) {
			c := rig.OnLoopback(t)
			old := c.Start("old", rig.Binary(previous), rig.Args(fmt.Sprint("--force-master=", oldLeads)))
			current := c.Start("new", rig.Args("--trace", fmt.Sprint("--force-master=", !oldLeads)))
			master, other := old, current
			if !oldLeads {
				master, other = current, old
			}
			if c.Settle() != master || old.Metric(`exo_build_info{release="0.1.0"}`) != 1 || current.Metric(`exo_build_info{release="0.1.0"}`) != 0 {
				t.Fatal("the master or the releases are not as they were set")
			}

			// So each release gets to be rank 0, whose plans the other has to read.
			splitFrom(t, c, other, master)
			wantSplit(t, c, old, current, capitalOfFrance, wantSense(t, current))
			if spans := latestTrace(t, current); oldLeads == (spans[0].Category == "untraced") {
				t.Errorf("with rank 0 on the %s node, the trace begins with %+v", other.Name, spans[0])
			}
			for _, n := range []*rig.Node{old, current} {
				if n.Metric("exo_unreadable_messages_total") > 0 || n.Metric(`exo_runner_failures_total{cause="exit"}`) > 0 {
					t.Errorf("the %s node could not read a message, or lost a runner", n.Name)
				}
			}
		})
	}
}

// splitFrom splits the model over two nodes, with rank 0 on the first.
func splitFrom(t *testing.T, c *rig.Cluster, first, second *rig.Node) {
	t.Helper()
	var planned []byte
	c.Await("a placement on both nodes", func() bool {
		var err error
		planned, err = first.API.Send(http.MethodGet, "/instance/placement?min_nodes=2&sharding=Pipeline&model_id="+rig.Model, nil)
		return err == nil
	})
	var instance map[string]struct {
		ShardAssignments struct {
			NodeToRunner  map[string]string
			RunnerToShard map[string]map[string]struct{ DeviceRank int }
		}
	}
	decodeJSON(t, planned, &instance)
	text, shards := string(planned), instance["MlxRingInstance"].ShardAssignments
	if shards.RunnerToShard[shards.NodeToRunner[first.ID]]["PipelineShardMetadata"].DeviceRank != 0 {
		text = strings.NewReplacer(first.ID, second.ID, second.ID, first.ID).Replace(text)
	}
	_, err := first.API.Send(http.MethodPost, "/instance", []byte(`{"instance": `+text+`}`))
	rig.Check(t, err)
	second.AwaitReady()
	if _, placed := first.AwaitReady(); c.Holder(placed.Ranks[0]) != first {
		t.Fatalf("rank 0 is not on node %s", first.Name)
	}
}
