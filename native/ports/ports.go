// Package ports inspects a Mac's network ports, its Thunderbolt peers and its RDMA devices. That runs
// several system programs, and can take seconds.
package ports

import (
	"context"
	"runtime"
	"strings"

	"exo/core/cluster"
	"exo/native/internal/tool"
)

// A runTool runs one of the system's programs, and returns what it prints.
type runTool func(ctx context.Context, name string, args ...string) (string, error)

// Ports is the result of the last Refresh. It stays zero on any machine but a Mac.
type Ports struct {
	kinds       map[string]cluster.InterfaceKind
	bridge      *cluster.Bridge
	thunderbolt []cluster.RDMAPort
	rdmaEnabled bool
	// devices has the RDMA devices, and whether each is active. addressed has those whose port has an IPv4 address.
	devices, addressed map[string]bool
	// bridgeDevice is the Thunderbolt Bridge's interface, and bridged are its members.
	bridgeDevice string
	bridged      []string
}

// Refresh inspects the ports. On failure it keeps the previous values, except that an RDMA device counts as
// up only if it was just seen to be.
func (p *Ports) Refresh(ctx context.Context) error {
	if runtime.GOOS != "darwin" {
		return nil
	}
	return p.refresh(ctx, tool.Run)
}

// AddTo adds the ports to a profile.
func (p *Ports) AddTo(profile *cluster.Profile) {
	profile.Bridge, profile.Thunderbolt, profile.RDMAEnabled = p.bridge, p.thunderbolt, p.rdmaEnabled
	for _, port := range p.thunderbolt {
		if p.devices[port.Device] && p.addressed[port.Device] {
			profile.RDMA = append(profile.RDMA, port)
		}
	}
	for i, link := range profile.Interfaces {
		if kind, ok := p.kinds[link.Name]; ok {
			profile.Interfaces[i].Kind = kind
		}
	}
}

func (p *Ports) refresh(ctx context.Context, run runTool) error {
	status, _ := run(ctx, "rdma_ctl", "status") // Before macOS 26.2 there is no such program.
	p.devices, p.addressed = rdmaDevices(ctx, run), map[string]bool{}
	for device := range p.devices {
		p.addressed[device] = hasIPv4(ctx, run, device)
	}
	p.rdmaEnabled = len(p.devices) > 0 || strings.Contains(strings.ToLower(status), "enabled")

	text, err := run(ctx, "networksetup", "-listallhardwareports")
	if err != nil {
		return err
	}
	interfaces := interfacesByPort(text)
	p.kinds = map[string]cluster.InterfaceKind{}
	for port, name := range interfaces {
		p.kinds[name] = kindOf(port)
	}
	bridge, err := findBridge(ctx, run, interfaces)
	if err != nil {
		return err
	}
	if p.bridgeDevice, p.bridged = interfaces["Thunderbolt Bridge"], nil; p.bridgeDevice != "" {
		p.bridged = membersOf(ctx, run, p.bridgeDevice)
	}
	if p.bridge = bridge; !p.rdmaEnabled && (bridge == nil || !bridge.Enabled) {
		p.thunderbolt = nil // The cables are of no use, and system_profiler is slow.
		return nil
	}
	cabled, err := findCables(ctx, run, interfaces)
	if err == nil {
		p.thunderbolt = cabled
	}
	return err
}

// interfacesByPort reads networksetup's list, which maps "Thunderbolt 1" to "en2", for example.
func interfacesByPort(text string) map[string]string {
	interfaces, port := map[string]string{}, ""
	for line := range strings.Lines(text) {
		switch key, value, _ := strings.Cut(line, ":"); key {
		case "Hardware Port":
			port = strings.TrimSpace(value)
		case "Device":
			interfaces[port] = strings.TrimSpace(value)
		}
	}
	return interfaces
}

func kindOf(port string) cluster.InterfaceKind {
	switch {
	case strings.Contains(port, "Wi-Fi"):
		return cluster.WiFi
	case strings.Contains(port, "Ethernet") || strings.Contains(port, "LAN"):
		return cluster.Ethernet
	case strings.HasPrefix(port, "Thunderbolt"):
		return cluster.Thunderbolt
	}
	return ""
}
