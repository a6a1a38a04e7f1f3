package rdma

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"exo/core/wire"
)

// The files in testdata are not recordings. They are written in the form that MLX's own
// configuration tool reads.
func mac(replaced string, output string, err error) runTool {
	return func(name string, _ ...string) ([]byte, error) {
		if name == replaced {
			return []byte(output), err
		}
		return os.ReadFile(filepath.Join("testdata", name))
	}
}

func TestOnlyPortsWithADeviceCountAndOnlyComputersArePeers(t *testing.T) {
	want := []wire.RDMAPort{
		{Device: "rdma_en5", Domain: "NEAR-4", Speed: "Up to 120 Gb/s"},
		{Device: "rdma_en4", Domain: "NEAR-3", Speed: "40 Gb/s"},
		{Device: "rdma_en3", Domain: "NEAR-2", Peer: "FAR-2", Speed: "80 Gb/s"},
	}
	if got, err := find(mac("", "", nil)); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAMacWithoutRDMAHasNoPorts(t *testing.T) {
	for name, run := range map[string]runTool{
		"an older macOS": mac("ibv_devices", "", os.ErrNotExist),
		"switched off":   mac("ibv_devices", "    device\t   node GUID\n    ------\t----------------\n", nil),
	} {
		if got, err := find(run); got != nil || err != nil {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAFailingToolIsNamed(t *testing.T) {
	for name, cause := range map[string]error{"networksetup": errors.New("killed"), "system_profiler": nil} {
		if _, err := find(mac(name, "{", cause)); err == nil || !strings.HasPrefix(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
