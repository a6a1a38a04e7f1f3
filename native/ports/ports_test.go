package ports

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"exo/core/cluster"
	"exo/core/codec"
)

// mac fakes the system programs from testdata, where each file is named for a program and its last
// argument. The files follow the programs' formats, but are not recordings. Programs in broken fail.
func mac(broken ...string) runTool {
	return func(_ context.Context, name string, args ...string) (string, error) {
		if slices.Contains(broken, name) {
			return "", errors.New(name + ": killed")
		}
		if len(args) > 0 {
			name += "-" + strings.TrimPrefix(args[len(args)-1], "-")
		}
		text, err := os.ReadFile(filepath.Join("testdata", name))
		return string(text), err
	}
}

func refreshed(t *testing.T, p *Ports, run runTool) (cluster.Profile, error) {
	err := p.refresh(t.Context(), run)
	profile := cluster.Profile{Interfaces: []cluster.Interface{{Name: "en0"}, {Name: "en1"}, {Name: "en3"}, {Name: "lo0"}}}
	p.AddTo(&profile)
	return profile, err
}

func TestOnlyLivePortsDoRDMAAndOnlyComputersArePeers(t *testing.T) {
	live := cluster.RDMAPort{Device: "rdma_en3", Domain: "NEAR-2", Peer: "FAR-2", Speed: "80 Gb/s"}
	docked := cluster.RDMAPort{Device: "rdma_en4", Domain: "NEAR-3", Speed: "40 Gb/s"}
	got, err := refreshed(t, &Ports{}, mac())
	if err != nil || !got.RDMAEnabled || !slices.Equal(got.RDMA, []cluster.RDMAPort{live}) || !slices.Contains(got.Thunderbolt, docked) {
		t.Errorf("got %+v, %v", got, err)
	}
	if *got.Bridge != (cluster.Bridge{Service: "Pont Thunderbolt"}) {
		t.Errorf("got the bridge %+v", got.Bridge)
	}
	for i, want := range []cluster.InterfaceKind{cluster.Ethernet, cluster.WiFi, cluster.Thunderbolt, ""} {
		if got.Interfaces[i].Kind != want {
			t.Errorf("got %+v, want %q", got.Interfaces[i], want)
		}
	}
}

func TestAMacWithoutRDMAOrABridgeIsNotAskedForItsCables(t *testing.T) {
	if got, err := refreshed(t, &Ports{}, mac("rdma_ctl", "ibv_devinfo", "system_profiler")); err != nil || got.RDMAEnabled || got.RDMA != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAFailingToolIsNamedAndChangesNothing(t *testing.T) {
	var p Ports
	want, _ := refreshed(t, &p, mac())
	for _, name := range []string{"networksetup", "system_profiler"} {
		if got, err := refreshed(t, &p, mac(name)); err == nil || !strings.HasPrefix(err.Error(), name) || !codec.Equal(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	if got, _ := refreshed(t, &p, mac("ibv_devinfo")); got.RDMA != nil || !got.RDMAEnabled {
		t.Errorf("without word of its devices: got %+v", got)
	}
}

func TestADeadDeviceIsNamed(t *testing.T) {
	if err := checkRDMA(t.Context(), mac(), []string{"", "rdma_en3"}); err != nil {
		t.Error(err)
	}
	if err := checkRDMA(t.Context(), mac(), []string{"rdma_en3", "", "rdma_en4"}); err == nil || !strings.Contains(err.Error(), "rdma_en4") {
		t.Errorf("got %v", err)
	}
}

func TestAnActivePortWithoutAnIPv4AddressDoesNoRDMA(t *testing.T) {
	if got, _ := refreshed(t, &Ports{}, mac("ifconfig")); got.RDMA != nil {
		t.Errorf("got %+v", got.RDMA)
	}
	if err := checkRDMA(t.Context(), mac("ifconfig"), []string{"rdma_en3"}); err == nil || !strings.Contains(err.Error(), "exo rdma") {
		t.Errorf("got %v", err)
	}
}

func TestTheScriptsPrepareEachRDMAPortOnceAndUndoThat(t *testing.T) {
	var p Ports
	if _, err := refreshed(t, &p, mac()); err != nil {
		t.Fatal(err)
	}
	want := RDMACheck{Interface: "en3", Cabled: true, Active: true, HasDevice: true, HasIPv4: true, Bridge: "bridge0", domain: "NEAR-2"}
	if checks := p.RDMAChecks(); len(checks) != 4 || checks[0].HasDevice || checks[1] != want {
		t.Fatalf("got %+v", checks)
	}
	// This ifconfig shows what it was told about an interface.
	const ifconfig = `ifconfig() { if [ $# = 1 ]; then grep "^$1 " log; else echo "$*" >> log; fi; }; touch log; `
	prepare, undo := p.RDMAScripts()
	shell := exec.Command("sh", "-c", ifconfig+prepare+prepare+undo+"cat log")
	shell.Dir = t.TempDir()
	log, err := shell.Output()
	for text, count := range map[string]int{
		"en2": 0, "deletem en3": 2, "addm": 3, " alias": 3, "en3 inet " + want.address() + " netmask": 1, "en3 inet " + want.address() + " -alias": 1,
	} {
		if err != nil || strings.Count(string(log), text) != count {
			t.Errorf("want %q %d times in:\n%s%v", text, count, log, err)
		}
	}
}
