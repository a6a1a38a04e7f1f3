// Package hardware describes the machine. Nothing here starts a process, so every call is quick.
package hardware

import (
	"net"
	"os"
	"runtime"
	"strings"

	"exo/core/wire"
	"exo/native/internal/nvidia"
)

// Profile describes the machine, leaving out what it cannot learn, and Release and RunnerPorts.
func Profile() wire.Profile {
	profile := describeSystem()
	name, _ := os.Hostname()
	profile.Name = strings.TrimSuffix(name, ".local")
	profile.Backend = Backend()
	profile.Interfaces = interfaces()
	return profile
}

// Backend returns the best device that MLX has on this machine.
func Backend() wire.Backend {
	switch {
	case runtime.GOOS == "darwin" && runtime.GOARCH == "arm64":
		return wire.Metal
	case nvidia.CUDAVersion() != 0:
		return wire.CUDA
	default:
		return wire.CPU
	}
}

// interfaces lists each address of each interface that is up.
func interfaces() []wire.Interface {
	var found []wire.Interface
	links, _ := net.Interfaces()
	for _, link := range links {
		if link.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, _ := link.Addrs()
		for _, addr := range addrs {
			if prefix, ok := addr.(*net.IPNet); ok {
				found = append(found, wire.Interface{Name: link.Name, IP: prefix.IP.String()})
			}
		}
	}
	return found
}
