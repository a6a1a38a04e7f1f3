//go:build root && linux

package chaos

import (
	"net/http"
	"strings"
	"testing"

	"exo/chaos/internal/rig"
)

// awaitStatus waits until "exo status" on a node has some words.
func awaitStatus(c *rig.Cluster, n *rig.Node, words string) {
	c.Await("the status of node "+n.Name+" to say "+words, func() bool {
		status, _, _ := n.Exo("status")
		return strings.Contains(strings.Join(strings.Fields(status), " "), words)
	})
}

func wantAlone(t *testing.T, n *rig.Node) {
	t.Helper()
	if state := n.State(); n.Metric("exo_cluster_members") > 1 || (state.Master != n.ID && state.Master != "") {
		t.Fatalf("node %s is not alone: %+v", n.Name, state)
	}
}

func TestFreshNodesShareNothingUntilOneIsInvited(t *testing.T) {
	c := rig.OnLAN(t)
	a, b := c.Start("a", rig.NoFlags()), c.Start("b", rig.NoFlags())
	stranger := c.Start("stranger", rig.NoFlags(), rig.WithoutModels())
	a.MustExo("load", rig.Model)
	alone := wantSense(t, a)
	if len(b.State().Instances) > 0 {
		t.Error("a node nearby knows of the instance")
	}
	a.MustExo("unload", "--all")
	for _, n := range []*rig.Node{a, b} {
		n.AwaitLog(`is nearby.*exo invite`)
		awaitStatus(c, n, "Nearby, but not in this cluster")
		wantAlone(t, n)
	}

	code := a.MustExo("invite")
	b.MustExo("join", code)
	b.MustExo("load", rig.Model, "--nodes", "2")
	wantSplit(t, c, a, b, capitalOfFrance, alone)

	if _, why, err := stranger.Exo("join", code); err == nil || !strings.Contains(why, "no open invitation") {
		t.Errorf("a used code gives %v: %s", err, why)
	}
	if wantAlone(t, stranger); len(stranger.State().Instances) > 0 || strings.Contains(stranger.MustExo("models", "--json"), rig.Model) {
		t.Error("the stranger knows of the model")
	}
	caller := stranger.ClientOf(a)
	for _, path := range []string{"/state", "/v1/models", "/metrics"} {
		_, err := caller.Send(http.MethodGet, path, nil)
		wantError(t, err, http.StatusUnauthorized, "exo api-key create")
	}
	caller.Key = b.MustExo("api-key", "create", "visitor")
	_, err := caller.Stream(t.Context(), rig.Question("Hi"), nil)
	rig.Check(t, err)

	a.Stop()
	b.Stop()
	a.Start()
	b.Start()
	c.Settle(stranger)

	b.Kill()
	a.MustExo("members", "remove", b.ID[:8])
	a.Stop()
	a.Start()
	b.Start()
	awaitStatus(c, b, "has removed this node")
	if _, why, err := b.Exo("join", a.MustExo("invite")); err == nil || !strings.Contains(why, "for good") {
		t.Errorf("a new code gives a removed node %v: %s", err, why)
	}
	wantAlone(t, a)
	wantAlone(t, b)
	a.AwaitReady()
	wantSense(t, a)
}

func TestJoinStartsANodeThatFindsItsInviterAgainWithoutDiscovery(t *testing.T) {
	c := rig.OnLAN(t)
	a, b := c.Start("a", rig.NoFlags(), rig.Args("--no-discovery")), c.Add("b", rig.NoFlags())
	code, peer := a.MustExo("invite"), a.IP()+":52414"

	wrong := code[:10] + string('0'+(code[10]-'0'+1)%10)
	if _, why, err := b.Exo("join", wrong, "--peer", peer); err == nil || !strings.Contains(why, "the code is not the one") {
		t.Fatalf("a wrong code gives %v: %s", err, why)
	}
	b.Start("join", code, "--peer", peer)
	b.AwaitLog("joined the cluster")
	c.Settle()

	b.Stop()
	b.Start()
	c.Settle()
}

func TestTwoNodesOnOneComputerOfALANNeedNoCode(t *testing.T) {
	c := rig.OnLAN(t)
	a := c.Start("a", rig.NoFlags())
	c.Start("beside", rig.NoFlags(), rig.Beside(a), rig.Args("--api-port", "52515", "--mesh-port", "52514"))
	c.Settle()
}
