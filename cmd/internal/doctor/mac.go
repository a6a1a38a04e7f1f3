package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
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
	return d.thunderboltFindings(profile)
}

// thunderboltFindings checks this Mac alone. It defers to the cluster's warnings, which know both ends of
// each cable.
func (d Doctor) thunderboltFindings(p cluster.Profile) []Finding {
	if d.warned("bridge_loop", "rdma_off", "rdma_wrong_port", "rdma_port_down") {
		return nil
	}
	if !p.RDMAEnabled {
		return []Finding{{
			Check: "thunderbolt", Severity: overview.Notice, Message: "RDMA is off. Only Macs that are joined by Thunderbolt 5 gain from it.",
			Fix: "With macOS 26.2 or later, start in Recovery and run this in its Terminal:", Command: "rdma_ctl enable",
		}}
	}
	var live []string
	var findings []Finding
	for _, port := range p.Thunderbolt {
		if port.Peer != "" && slices.ContainsFunc(p.RDMA, func(up cluster.RDMAPort) bool { return up.Device == port.Device }) {
			live = append(live, port.Device)
		} else if port.Peer != "" {
			findings = append(findings, Finding{
				Check: "thunderbolt", Severity: overview.Degraded, Message: fmt.Sprintf("%s has a cable to another computer, but its RDMA is down.", port.Device),
				Fix:     "Use a Thunderbolt 5 cable, enable RDMA at both ends, and turn Thunderbolt Bridge off. This shows the port's state:",
				Command: "ibv_devinfo -d " + overview.ShellWord(port.Device),
			})
		}
	}
	if live != nil {
		return append(findings, passed("thunderbolt", "RDMA is up on %s", strings.Join(live, ", ")))
	} else if findings == nil {
		return []Finding{passed("thunderbolt", "RDMA is on, with no cable to another computer")}
	}
	return findings
}
