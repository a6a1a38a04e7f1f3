// Package rdma finds a Mac's RDMA devices, and what each one's Thunderbolt cable leads to.
package rdma

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"exo/core/wire"
)

const toolLimit = 10 * time.Second

// A runTool runs one of the system's programs, and returns what it prints.
type runTool func(name string, args ...string) ([]byte, error)

// Ports returns the Thunderbolt ports that can do RDMA: none unless it is switched on. It runs up to
// three of the system's programs, which can take seconds.
func Ports(ctx context.Context) ([]wire.RDMAPort, error) {
	if runtime.GOOS != "darwin" {
		return nil, nil
	}
	return find(func(name string, args ...string) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, toolLimit)
		defer cancel()
		return exec.CommandContext(ctx, name, args...).Output()
	})
}

// A bus is one Thunderbolt port as system_profiler shows it, or something plugged into one.
type bus struct {
	Domain     string `json:"domain_uuid_key"`
	Receptacle struct {
		Number string `json:"receptacle_id_key"`
		Speed  string `json:"current_speed_key"`
	} `json:"receptacle_1_tag"`
	Attached []bus `json:"_items"`
}

func find(run runTool) ([]wire.RDMAPort, error) {
	listing, _ := run("ibv_devices") // Before macOS 26.2 there is no such program.
	devices := slices.DeleteFunc(strings.Fields(string(listing)), func(word string) bool { return !strings.HasPrefix(word, "rdma_") })
	if len(devices) == 0 {
		return nil, nil
	}
	hardware, err := run("networksetup", "-listallhardwareports")
	if err != nil {
		return nil, fmt.Errorf("networksetup: %w", err)
	}
	var report struct {
		Buses []bus `json:"SPThunderboltDataType"`
	}
	data, err := run("system_profiler", "SPThunderboltDataType", "-json")
	if err == nil {
		err = json.Unmarshal(data, &report)
	}
	if err != nil {
		return nil, fmt.Errorf("system_profiler: %w", err)
	}

	var ports []wire.RDMAPort
	interfaces := interfacesByPort(string(hardware))
	for _, b := range report.Buses {
		device := "rdma_" + interfaces["Thunderbolt "+b.Receptacle.Number]
		if b.Domain != "" && slices.Contains(devices, device) {
			ports = append(ports, wire.RDMAPort{Device: device, Domain: b.Domain, Peer: b.peer(), Speed: b.Receptacle.Speed})
		}
	}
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

// interfacesByPort reads networksetup's list, which maps "Thunderbolt 1" to "en2", for example.
func interfacesByPort(listing string) map[string]string {
	interfaces, port := map[string]string{}, ""
	for line := range strings.Lines(listing) {
		switch key, value, _ := strings.Cut(line, ":"); key {
		case "Hardware Port":
			port = strings.TrimSpace(value)
		case "Device":
			interfaces[port] = strings.TrimSpace(value)
		}
	}
	return interfaces
}
