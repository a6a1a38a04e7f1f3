package ports

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// An RDMACheck says what a Thunderbolt port has of what JACCL needs.
type RDMACheck struct {
	// Interface is such as en3, and Cabled means to another computer.
	Interface      string
	Cabled, Active bool
	// HasDevice is false for Thunderbolt 4. HasIPv4 matters because JACCL takes the port's GID from that address.
	HasDevice, HasIPv4 bool
	// Bridge names the Thunderbolt Bridge while the port is a member, which keeps its device down.
	Bridge string
	domain string
}

// RDMAChecks has an entry for each Thunderbolt port, if RDMA is on.
func (p *Ports) RDMAChecks() (checks []RDMACheck) {
	for _, port := range p.thunderbolt {
		name := strings.TrimPrefix(port.Device, "rdma_")
		active, hasDevice := p.devices[port.Device]
		check := RDMACheck{Interface: name, Cabled: port.Peer != "", Active: active, HasDevice: hasDevice, HasIPv4: p.addressed[port.Device], domain: port.Domain}
		if slices.Contains(p.bridged, name) {
			check.Bridge = p.bridgeDevice
		}
		checks = append(checks, check)
	}
	return checks
}

var interfaceName = regexp.MustCompile(`^[a-z]+\d+$`)

// RDMAScripts returns shell commands that prepare each port with an RDMA device, and that undo that. Both may
// be repeated, and neither changes macOS's stored settings. They are empty if there is no such port.
func (p *Ports) RDMAScripts() (prepare, undo string) {
	for _, port := range p.RDMAChecks() {
		if !port.HasDevice || !interfaceName.MatchString(port.Interface) {
			continue
		}
		if interfaceName.MatchString(p.bridgeDevice) {
			prepare += fmt.Sprintf("ifconfig %s deletem %s 2>/dev/null; ", p.bridgeDevice, port.Interface)
		}
		prepare += fmt.Sprintf("ifconfig %[1]s | grep -qF 'inet %[2]s ' || ifconfig %[1]s inet %[2]s netmask 255.255.0.0 alias up; ", port.Interface, port.address())
		undo += fmt.Sprintf("ifconfig %s inet %s -alias 2>/dev/null; ", port.Interface, port.address())
		if interfaceName.MatchString(p.bridgeDevice) {
			undo += fmt.Sprintf("ifconfig %s addm %s 2>/dev/null; ", p.bridgeDevice, port.Interface)
		}
	}
	return prepare, undo
}

// address is link-local and stays the same. The one that macOS assigns comes minutes late, and changes with
// each reconnection.
func (c RDMACheck) address() string {
	sum := sha256.Sum256([]byte(c.domain))
	return fmt.Sprintf("169.254.%d.%d", 1+sum[0]%254, 1+sum[1]%254)
}
