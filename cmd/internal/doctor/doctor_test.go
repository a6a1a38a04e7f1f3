package doctor

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/http/overview"
	"exo/native/ports"
)

func want(t *testing.T, findings []Finding, severity overview.Severity, words string) {
	t.Helper()
	if len(findings) == 0 {
		t.Fatalf("got nothing, want %q", words)
	}
	if f := findings[0]; f.Severity != severity || !strings.Contains(fmt.Sprint(f), words) || (severity != OK && f.Fix == "") {
		t.Errorf("got %+v, want %s and %q", findings, severity, words)
	}
}

func TestHubIsLeftAloneWhenOffline(t *testing.T) {
	var requests atomic.Int32
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) > 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	var d Doctor
	d.Settings.HubEndpoint, d.Settings.Offline = hub.URL, true
	want(t, d.hub(t.Context()), OK, "offline")
	d.Settings.Offline = false
	want(t, d.hub(t.Context()), OK, "answers in") // So it was the first request.
	want(t, d.hub(t.Context()), overview.Degraded, "502")
	hub.Close()
	want(t, d.hub(t.Context()), overview.Degraded, "cannot be reached")
}

func TestATakenPortIsNamed(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	var d Doctor
	d.Settings.Bind, d.Settings.APIPort = netip.MustParseAddr("127.0.0.1"), uint16(taken.Addr().(*net.TCPAddr).Port)
	want(t, d.ports(t.Context()), overview.Broken, "--api-port")
	d.Running = true
	want(t, d.ports(t.Context()), OK, "running node")
}

func TestAMissingPythonAndAnUnusableDirectory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("EXO_PYTHON", filepath.Join(dir, "none"))
	var d Doctor
	d.Settings.Engine, d.Settings.DefaultModelsDir = dir, filepath.Join(dir, "later", "models")
	want(t, d.engine(t.Context()), overview.Broken, "EXO_PYTHON")
	if err := os.WriteFile(filepath.Join(dir, "later"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	want(t, d.disk(t.Context()), overview.Broken, "not a directory")
}

func TestAStuckProbeTimesOut(t *testing.T) {
	stuck := probe{"disk", time.Millisecond, func(context.Context) []Finding {
		<-t.Context().Done()
		return nil
	}}
	want(t, stuck.start(t.Context())(), overview.Degraded, "did not finish")
}

func TestAFirewallMattersMoreWithSymptoms(t *testing.T) {
	on := func(goos, output string) Doctor {
		return Doctor{goos: goos, tool: func(context.Context, ...string) string { return output }}
	}
	want(t, on("darwin", "Firewall is disabled. (State = 0)").firewall(t.Context()), OK, "none")
	want(t, on("darwin", "Firewall is enabled. (State = 1)").firewall(t.Context()), overview.Notice, "--unblockapp")
	want(t, on("darwin", "Firewall is blocking all non-essential incoming connections. (State = 2)").firewall(t.Context()), overview.Notice, "--setblockall off")
	want(t, on("linux", "ENABLED=yes").firewall(t.Context()), overview.Notice, "ufw allow")
	d := on("linux", "active")
	d.cluster.Warnings = []overview.Warning{{Code: "peer_unreachable"}}
	want(t, d.firewall(t.Context()), overview.Degraded, "firewall-cmd")
	d = on("linux", "")
	d.cluster.Incidents = []overview.Incident{{Outcome: "ongoing", Cause: cluster.CauseStartup, Phase: cluster.Connecting}}
	want(t, d.firewall(t.Context()), overview.Degraded, "Let TCP")
}

func TestAMacsPermissionAndCables(t *testing.T) {
	want(t, []Finding{localNetworkFinding(&net.OpError{Op: "write", Err: syscall.EHOSTUNREACH})}, overview.Broken, "Local Network")
	want(t, []Finding{localNetworkFinding(syscall.ENETUNREACH)}, overview.Degraded, "Join a network")

	var d Doctor
	want(t, d.thunderboltFindings(false, nil), overview.Notice, "rdma_ctl enable")
	port := ports.RDMACheck{Interface: "en3"}
	step := func(severity overview.Severity, words string) {
		t.Helper()
		want(t, d.thunderboltFindings(true, []ports.RDMACheck{port}), severity, words)
	}
	step(OK, "no cable")
	port.Cabled = true
	step(overview.Degraded, "Thunderbolt 5 port")
	port.HasDevice, port.Bridge = true, "bridge0"
	step(overview.Degraded, "(bridge0)")
	port.Bridge = ""
	step(overview.Degraded, "no IPv4 address")
	port.HasIPv4 = true
	step(overview.Degraded, "ibv_devinfo -d rdma_en3")
	port.Active = true
	step(OK, "up on en3")
}

func TestAMirrorThatRefusesSearchesPasses(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, "/resolve/") {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer mirror.Close()
	var d Doctor
	d.Settings.HubEndpoint = mirror.URL
	want(t, d.hub(t.Context()), OK, "answers in")
}

func TestAnUnusedGPUComesWithWhatToInstall(t *testing.T) {
	var d Doctor
	radeon := cluster.Profile{Backend: cluster.CPU, Llama: cluster.Llama{Accelerator: cluster.OnVulkan, GPUs: []cluster.GPU{{Name: "Radeon"}}}}
	memory := cluster.Memory{VRAM: cluster.Pool{Total: 8 << 30, Available: 7 << 30}}
	want(t, d.deviceFindings(radeon, memory)[1:], OK, "Vulkan: Radeon; "+overview.Size(7<<30))

	bare := cluster.Profile{Backend: cluster.CPU, Llama: cluster.Llama{Accelerator: cluster.OnCPU, Problem: "no tools: install glslc"}}
	want(t, d.deviceFindings(bare, memory)[1:], overview.Degraded, "no tools. Install glslc.")

	d.Running, d.cluster.Nodes = true, []overview.Node{{GPUProblem: "it did not compile"}}
	want(t, d.deviceFindings(radeon, memory)[1:], overview.Degraded, "it did not compile")
}

func TestAReserveThatLeavesNothingIsNamed(t *testing.T) {
	var d Doctor
	d.Settings.ReserveMemory = 8 << 30
	profile := cluster.Profile{Backend: cluster.CPU}
	for free, severity := range map[int64]overview.Severity{0: overview.Degraded, 1 << 30: OK} {
		want(t, d.deviceFindings(profile, cluster.Memory{Total: 16 << 30, Available: free})[:1], severity, "8.0 GiB of RAM that reserve-memory keeps")
	}
}
