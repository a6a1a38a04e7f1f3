//go:build root

package transport

import (
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// isolated reports whether the test is in a network namespace of its own. If not, it runs the test
// again in a process that is, so that no multicast can reach a real network.
func isolated(t *testing.T) bool {
	const marker = "EXO_TEST_ISOLATED"
	if os.Getenv(marker) == t.Name() {
		ip(t, "link set lo up")
		return true
	}
	t.Parallel()
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), marker+"="+t.Name())
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return false
}

func ip(t *testing.T, commands ...string) {
	t.Helper()
	for _, command := range commands {
		if output, err := exec.Command("ip", strings.Fields(command)...).CombinedOutput(); err != nil {
			t.Fatalf("ip %s: %v\n%s", command, err, output)
		}
	}
}

func plugIn(t *testing.T) {
	ip(t, "link add lan0 type veth peer name lan1", "addr add 10.77.0.1/24 dev lan0", "link set lan0 up", "link set lan1 up")
}

func discovering(bind netip.Addr) func(*Config) {
	return func(c *Config) {
		c.Bind, c.Discovery, c.DiscoveryPort, c.Local = bind, true, 52413, netip.Addr.IsValid
	}
}

func TestNodesFindEachOtherOnALAN(t *testing.T) {
	if !isolated(t) {
		return
	}
	plugIn(t)
	eventually(t, "a carrier", func() bool { all, _ := ifaceAddrs(); return len(all) == 2 })
	everywhere := discovering(netip.Addr{})
	stranger := start(t, everywhere, func(c *Config) { c.Namespace = "lab" })
	undiscoverable := start(t, discovering(loopback))
	a, b := start(t, everywhere), start(t, everywhere)
	awaitLink(a, b)
	a.await("a LAN address", func() bool { return strings.HasPrefix(a.peers[b.id()], "10.77.0.1:") })

	startWithProtocol(t, 2, everywhere, func(c *Config) { c.Namespace = "v2" })
	a.awaitProblem("protocol 2")
	stranger.wantNoConnection()
	undiscoverable.wantNoConnection()
}

func TestNodesFindEachOtherOnLoopback(t *testing.T) {
	if isolated(t) {
		awaitLink(start(t, discovering(loopback)), start(t, discovering(netip.Addr{})))
	}
}

func TestAnInterfaceThatAppearsLaterIsUsed(t *testing.T) {
	if !isolated(t) {
		return
	}
	a, witness := start(t, discovering(netip.Addr{})), start(t, discovering(loopback))
	awaitLink(a, witness) // Ensures that a has already chosen its interfaces.
	plugIn(t)
	awaitLink(a, start(t, discovering(netip.MustParseAddr("10.77.0.1"))))
}
