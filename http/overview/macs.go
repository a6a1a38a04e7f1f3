package overview

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"exo/core"
	"exo/core/cluster"
)

// thunderbolt5 matches the link speeds that only Thunderbolt 5 has.
var thunderbolt5 = regexp.MustCompile(`\b(80|120) Gb/s`)

// desktops maps hw.model to a shape. Newer Macs' identifiers do not name their form, and most are laptops.
var desktops = map[string]string{
	"Mac13,1": "studio", "Mac13,2": "studio", "Mac14,13": "studio", "Mac14,14": "studio", "Mac15,14": "studio", "Mac16,9": "studio",
	"Macmini9,1": "mini", "Mac14,3": "mini", "Mac14,12": "mini", "Mac16,10": "mini", "Mac16,11": "mini",
	"Mac14,8": "computer", "Mac15,4": "computer", "Mac15,5": "computer", "Mac16,2": "computer", "Mac16,3": "computer",
}

func shape(machine string) string {
	if strings.HasPrefix(machine, "Mac") {
		return cmp.Or(desktops[machine], "laptop")
	}
	return "computer"
}

// macWarnings reports what keeps Thunderbolt or RDMA from working.
func (c Cluster) macWarnings(view core.View, members []core.NodeView) (all []Warning) {
	for _, loop := range view.BridgeLoops() {
		var names []string
		for _, id := range loop {
			names = append(names, c.Name(id))
		}
		first := view.Nodes[slices.IndexFunc(view.Nodes, func(n core.NodeView) bool { return n.Node == loop[0] })]
		all = append(all, Warning{
			Code: "bridge_loop", Severity: Broken,
			Message: fmt.Sprintf("The Thunderbolt Bridges of %s form a loop, which floods the cables.", strings.Join(names, ", ")),
			Fix:     "Turn the bridge off on " + names[0] + ":",
			Command: "sudo networksetup -setnetworkserviceenabled " + ShellWord(first.Status.Profile.Bridge.Service) + " off",
		})
	}
	macs := slices.DeleteFunc(slices.Clone(c.Nodes), func(n Node) bool { return n.Backend != cluster.Metal })
	if versions := differing(macs, func(n Node) string { return n.OS }); versions != "" {
		all = append(all, Warning{
			Code: "mixed_macos", Severity: Degraded, Message: "The Macs run different versions of macOS: " + versions + ".",
			Fix: "RDMA needs the same one everywhere. Update them in System Settings, General, Software Update.",
		})
	}
	for _, member := range members {
		all = append(all, c.rdmaWarnings(member, members)...)
	}
	return all
}

func (c Cluster) rdmaWarnings(mac core.NodeView, members []core.NodeView) (all []Warning) {
	p, name := mac.Status.Profile, c.Name(mac.Node)
	for _, port := range p.Thunderbolt {
		toMember := slices.ContainsFunc(members, func(n core.NodeView) bool { return slices.ContainsFunc(n.Status.Profile.Thunderbolt, port.Reaches) })
		if !toMember || !thunderbolt5.MatchString(port.Speed) {
			continue
		}
		switch {
		case !p.RDMAEnabled:
			return []Warning{{
				Code: "rdma_off", Severity: Degraded, Message: name + " has a Thunderbolt 5 cable to another node, but RDMA is off.",
				Fix: "With macOS 26.2 or later, start it in Recovery and run this in its Terminal:", Command: "rdma_ctl enable",
			}}
		case shape(p.Machine) == "studio" && port.Device == "rdma_en2":
			all = append(all, Warning{
				Code: "rdma_wrong_port", Severity: Degraded, Message: "A cable of " + name + " is in the port beside Ethernet, which cannot do RDMA.",
				Fix: "Move it to any other Thunderbolt port.",
			})
		case !slices.ContainsFunc(p.RDMA, func(up cluster.RDMAPort) bool { return up.Device == port.Device }):
			all = append(all, Warning{
				Code: "rdma_port_down", Severity: Degraded, Message: fmt.Sprintf("%s has a cable in %s, but that RDMA device is down or has no address.", name, port.Device),
				Fix: "Plug the cable in again, and run this there:", Command: "sudo exo rdma",
			})
		}
	}
	return all
}
