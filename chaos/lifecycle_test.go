package chaos

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

func TestRestartKeepsIdentityAndSpec(t *testing.T) {
	c := rig.OnLoopback(t)
	n := c.Start("a", rig.Args(rig.Model))
	node := n.ID
	instance, _ := n.AwaitReady()

	n.Stop()
	n.Start()
	n.AwaitLog("is ready. Ask it something")

	if instances := n.State().Instances; len(instances) != 1 || instances[instance].State != "ready" {
		t.Errorf("the instance was %s, and now there are %+v", instance, instances)
	}
	if n.ID != node {
		t.Errorf("the node was %s, and now is %s", node, n.ID)
	}
	wantSense(t, n)
}

func TestASignalEndsANodeThatWasAboutToRestart(t *testing.T) {
	n := rig.OnLoopback(t).Start("a")
	// A silent connection keeps the node from being gone before the signal.
	slow, err := net.Dial("tcp", strings.TrimPrefix(n.API.URL, "http://"))
	rig.Check(t, err)
	defer slow.Close()
	_, err = n.API.Send(http.MethodPost, "/v1/restart", nil)
	rig.Check(t, err)
	n.Stop()
}

func TestNoRunnerOutlivesItsNode(t *testing.T) {
	for signal, end := range map[string]func(*rig.Node){"SIGTERM": (*rig.Node).Stop, "SIGKILL": (*rig.Node).Kill} {
		t.Run(signal, func(t *testing.T) {
			c := rig.OnLoopback(t)
			n := c.Serve("a")
			c.Await("a runner and a spare", func() bool { return len(n.Runners()) >= 2 })
			children := proc.Children(n.Pid())

			n.SignalRunner(syscall.SIGSTOP) // So it cannot notice for itself that the node has gone.
			end(n)

			c.Await("the node's children to end", func() bool { return !slices.ContainsFunc(children, proc.Alive) })
		})
	}
}

func TestSecondNodeInOneHomeIsTurnedAway(t *testing.T) {
	c := rig.OnLoopback(t)
	first := c.Start("first")
	second := c.Add("second", rig.Env("EXO_HOME", first.Home))

	if status := second.Run(); status != 1 || !strings.Contains(second.Log(), "as process "+strconv.Itoa(first.Pid())) {
		t.Errorf("status %d; want 1, and the id of the process in the way", status)
	}
	first.Stop()
}

func TestWrongCommandLineExitsWith2(t *testing.T) {
	c := rig.OnLoopback(t)
	for _, args := range [][]string{
		{"--no-such-flag"},
		{"--api-port", "70000"},
		{"--peer", "127.0.0.1"},
		{"--runner-ports", "9-1"},
		{"--threads", "-1"},
		{"--fast-synch", "--no-fast-synch"},
		{"not/a/model"},
	} {
		n := c.Add(args[0], rig.Args(args...))
		if status := n.Run(); status != 2 || !strings.Contains(n.Log(), args[0]) {
			t.Errorf("%q: status %d; want 2, and a message that names %s", args, status, args[0])
		}
	}
}

func TestACrashIsNotTakenForAWrongCommandLineAndLeavesItsTrace(t *testing.T) {
	c := rig.OnLoopback(t)
	n := c.Start("a")
	if status := n.Crash(); status == 0 || status == 2 {
		t.Errorf("status %d, after which systemd restarts nothing", status)
	}

	n.Start()
	trace, err := os.ReadFile(n.AwaitLog(`crashed when it last ran trace=(\S+)`)[1])
	if !strings.Contains(string(trace), "node.(*loop).run") {
		t.Errorf("the trace is %.200q (%v)", trace, err)
	}
}

func TestLegacyDaemonDetaches(t *testing.T) {
	c := rig.OnLoopback(t)
	n := c.Add("a", rig.Args("--legacy-daemon"))
	status := n.Run()
	notice := regexp.MustCompile(`runs on as process (\d+), and logs to (.+)`).FindStringSubmatch(n.Log())
	if status != 0 || notice == nil {
		t.Fatalf("status %d; want 0, and word of the daemon", status)
	}
	daemon := adopt(t, notice[1])

	var log []byte
	c.Await("the daemon to log its start", func() bool {
		log, _ = os.ReadFile(notice[2])
		return strings.Contains(string(log), "is master")
	})
	n.Attach(string(log))
	if pid, err := os.ReadFile(filepath.Join(n.Home, "exo.pid")); strings.TrimSpace(string(pid)) != notice[1] {
		t.Errorf("the daemon is process %s, and exo.pid says %q (%v)", notice[1], pid, err)
	}

	rig.Check(t, daemon.Signal(syscall.SIGTERM))
	c.Await("the daemon to end", func() bool { return !proc.Alive(daemon.Pid) })
}

// adopt ties a process that one of the test's nodes left behind to the test's life.
func adopt(t *testing.T, id string) *os.Process {
	t.Helper()
	pid, err := strconv.Atoi(id)
	rig.Check(t, err)
	process, err := os.FindProcess(pid)
	rig.Check(t, err)
	t.Cleanup(func() { _ = process.Kill() })
	dismiss, err := proc.Guard(pid)
	rig.Check(t, err)
	t.Cleanup(dismiss)
	return process
}
