package ports

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/native/internal/tool"
)

// A bus is one Thunderbolt port as system_profiler shows it, or something plugged into one.
type bus struct {
	Domain     string `json:"domain_uuid_key"`
	Receptacle struct {
		Number string `json:"receptacle_id_key"`
		Speed  string `json:"current_speed_key"`
	} `json:"receptacle_1_tag"`
	Attached []bus `json:"_items"`
}

func findCables(ctx context.Context, run runTool, interfaces map[string]string) (ports []cluster.RDMAPort, _ error) {
	text, err := run(ctx, "system_profiler", "SPThunderboltDataType", "-json")
	if err != nil {
		return nil, err
	}
	var report struct {
		Buses []bus `json:"SPThunderboltDataType"`
	}
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		return nil, fmt.Errorf("system_profiler: %w", err)
	}
	for _, b := range report.Buses {
		if name := interfaces["Thunderbolt "+b.Receptacle.Number]; name != "" && b.Domain != "" {
			ports = append(ports, cluster.RDMAPort{Device: "rdma_" + name, Domain: b.Domain, Peer: b.peer(), Speed: b.Receptacle.Speed})
		}
	}
	slices.SortFunc(ports, func(a, b cluster.RDMAPort) int { return strings.Compare(a.Device, b.Device) })
	return ports, nil
}

// peer returns the domain of the computer on a bus. Docks and displays have none.
func (b bus) peer() string {
	for _, attached := range b.Attached {
		if attached.Domain != "" {
			return attached.Domain
		}
	}
	return ""
}

// bridgeService matches a network service's position (an asterisk if it is disabled), name and device.
var bridgeService = regexp.MustCompile(`(?m)^\((\d+|\*)\) (.+)\n\(Hardware Port: .*, Device: (bridge\d+)\)`)

// findBridge identifies the Thunderbolt bridge by its members, since its name is editable and localized.
func findBridge(ctx context.Context, run runTool, interfaces map[string]string) (*cluster.Bridge, error) {
	services, err := run(ctx, "networksetup", "-listnetworkserviceorder")
	for _, service := range bridgeService.FindAllStringSubmatch(services, -1) {
		members := membersOf(ctx, run, service[3])
		for port, name := range interfaces {
			if kindOf(port) == cluster.Thunderbolt && slices.Contains(members, name) {
				return &cluster.Bridge{Service: service[2], Enabled: service[1] != "*"}, nil
			}
		}
	}
	return nil, err
}

var bridgeMember = regexp.MustCompile(`member: (\S+)`)

func membersOf(ctx context.Context, run runTool, bridge string) (members []string) {
	text, _ := run(ctx, "ifconfig", bridge) // A service can outlive its device.
	for _, match := range bridgeMember.FindAllStringSubmatch(text, -1) {
		members = append(members, match[1])
	}
	return members
}

// CheckRDMA fails with the first device that JACCL cannot use. A device can die while idle.
func CheckRDMA(ctx context.Context, devices []string) error { return checkRDMA(ctx, tool.Run, devices) }

func checkRDMA(ctx context.Context, run runTool, devices []string) error {
	active := rdmaDevices(ctx, run)
	for _, device := range devices {
		switch {
		case device == "":
		case !active[device]:
			return fmt.Errorf("ibv_devinfo does not show the RDMA device %s as active", device)
		case !hasIPv4(ctx, run, device):
			return fmt.Errorf(`the port of the RDMA device %s has no IPv4 address: run "sudo exo rdma"`, device)
		}
	}
	return nil
}

func hasIPv4(ctx context.Context, run runTool, device string) bool {
	text, _ := run(ctx, "ifconfig", strings.TrimPrefix(device, "rdma_"))
	return slices.Contains(strings.Fields(text), "inet")
}

// rdmaDevices says of each device whether it is active.
func rdmaDevices(ctx context.Context, run runTool) map[string]bool {
	report, _ := run(ctx, "ibv_devinfo") // It fails where there is no device.
	active, device := map[string]bool{}, ""
	for line := range strings.Lines(report) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "hca_id:":
			device = words[1]
		case words[0] == "state:":
			active[device] = words[1] == "PORT_ACTIVE"
		}
	}
	return active
}
