package ports

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"exo/native/internal/tool"
)

// CheckRDMA fails with the first device that is not active. A device can die while idle.
func CheckRDMA(ctx context.Context, devices []string) error { return checkRDMA(ctx, tool.Run, devices) }

func checkRDMA(ctx context.Context, run runTool, devices []string) error {
	active := activeDevices(ctx, run)
	for _, device := range devices {
		if device != "" && !slices.Contains(active, device) {
			return fmt.Errorf("ibv_devinfo does not show the RDMA device %s as active", device)
		}
	}
	return nil
}

func activeDevices(ctx context.Context, run runTool) (active []string) {
	report, _ := run(ctx, "ibv_devinfo") // It fails where there is no device.
	device := ""
	for line := range strings.Lines(report) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "hca_id:":
			device = words[1]
		case words[0] == "state:" && words[1] == "PORT_ACTIVE":
			active = append(active, device)
		}
	}
	return active
}
