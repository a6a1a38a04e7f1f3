package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"

	"exo/core/cluster"
	"exo/http/overview"
	"exo/native/ports"
)

// discoveryGroup is where nodes announce themselves. They ignore an empty datagram.
const discoveryGroup = "239.255.101.120"

// localNetwork tests the Local Network permission by sending a datagram, since macOS has no way to query
// it.
func (d Doctor) localNetwork(ctx context.Context) []Finding {
	if d.Settings.Bind.IsLoopback() {
		return []Finding{passed("network", "the Local Network permission is not needed on loopback")}
	}
	socket, err := new(net.Dialer).DialContext(ctx, "udp4", net.JoinHostPort(discoveryGroup, strconv.Itoa(int(d.Settings.DiscoveryPort))))
	if err == nil {
		defer socket.Close()
		_, err = socket.Write(nil)
	}
	return []Finding{localNetworkFinding(err)}
}

func localNetworkFinding(sendErr error) Finding {
	switch {
	case sendErr == nil:
		return passed("network", "macOS lets this program use the local network")
	case errors.Is(sendErr, syscall.EHOSTUNREACH) || errors.Is(sendErr, syscall.EPERM):
		return Finding{
			Check: "network", Severity: overview.Broken, Message: "macOS keeps this program off the local network.",
			Fix:     "Under Privacy & Security, Local Network, turn on exo and the terminal that starts it. Then restart both:",
			Command: "open 'x-apple.systempreferences:com.apple.preference.security?Privacy_LocalNetwork'",
		}
	}
	return Finding{
		Check: "network", Severity: overview.Degraded, Message: fmt.Sprintf("Nothing can be sent to the local network: %v.", sendErr),
		Fix: "Join a network, or name the other nodes with --peer.",
	}
}

func (d Doctor) thunderbolt(ctx context.Context) []Finding {
	var found ports.Ports
	if err := found.Refresh(ctx); err != nil {
		return []Finding{{Check: "thunderbolt", Severity: overview.Degraded, Message: fmt.Sprintf("The ports cannot be listed: %v.", err), Fix: "Run that program by hand, to see why."}}
	}
	var profile cluster.Profile
	found.AddTo(&profile)
	return d.thunderboltFindings(profile.RDMAEnabled, found.RDMAChecks())
}

// thunderboltFindings checks each port of this Mac. The cluster's warnings know both ends of a cable.
func (d Doctor) thunderboltFindings(enabled bool, checks []ports.RDMACheck) (findings []Finding) {
	switch {
	case d.warned("rdma_off"):
		return nil
	case !enabled:
		return []Finding{{
			Check: "thunderbolt", Severity: overview.Notice, Message: "RDMA is off. Only Macs that are joined by Thunderbolt 5 gain from it.",
			Fix: "With macOS 26.2 or later, start in Recovery and run this in its Terminal:", Command: "rdma_ctl enable",
		}}
	}
	for _, port := range checks {
		f := Finding{Check: "thunderbolt", Severity: overview.Degraded, Fix: "This prepares the ports, and --undo restores them:", Command: "sudo exo rdma"}
		switch {
		case !port.Cabled:
			f = passed(f.Check, "%s has no cable to another computer", port.Interface)
		case !port.HasDevice:
			f.Message, f.Fix, f.Command = port.Interface+" has no RDMA device.", "Use a Thunderbolt 5 port.", ""
		case port.Bridge != "" && (!port.Active || !port.HasIPv4):
			f.Message = fmt.Sprintf("%s is in the Thunderbolt Bridge (%s), which keeps RDMA from it.", port.Interface, port.Bridge)
		case !port.HasIPv4:
			f.Message = port.Interface + " has no IPv4 address, which RDMA needs."
		case !port.Active:
			f.Message = port.Interface + " has a cable to another computer, but its RDMA is down."
			f.Fix, f.Command = "Use a Thunderbolt 5 cable, and prepare its other end too. This shows the port's state:", "ibv_devinfo -d "+overview.ShellWord("rdma_"+port.Interface)
		default:
			f = passed(f.Check, "RDMA is up on %s", port.Interface)
		}
		findings = append(findings, f)
	}
	return findings
}
