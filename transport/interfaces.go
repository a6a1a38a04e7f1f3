package transport

import (
	"net"
	"net/netip"
)

// An ifaceAddr is one IPv4 address of a network interface that is up.
type ifaceAddr struct {
	net.Interface
	ip netip.Addr
}

func ifaceAddrs() ([]ifaceAddr, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []ifaceAddr
	for _, iface := range interfaces {
		if iface.Flags&net.FlagUp == 0 || iface.Flags&net.FlagRunning == 0 {
			continue
		}
		addrs, _ := iface.Addrs() // An interface that has just gone has none.
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil && prefix.Addr().Is4() {
				all = append(all, ifaceAddr{iface, prefix.Addr()})
			}
		}
	}
	return all, nil
}

// chooseInterfaces returns, by interface index, where a node with the given bind address announces.
//
// An unbound node uses loopback only when it has nothing else, because the address of a link made
// there is of no use to other machines.
func chooseInterfaces(all []ifaceAddr, bind netip.Addr) map[int]ifaceAddr {
	unbound := !bind.IsValid() || bind.IsUnspecified()
	lan, loopback := map[int]ifaceAddr{}, map[int]ifaceAddr{}
	for _, a := range all {
		if _, chosen := lan[a.Index]; chosen {
			continue
		}
		switch {
		case a.ip.IsLoopback() && bind.IsLoopback():
			loopback[a.Index] = ifaceAddr{a.Interface, bind} // Linux lists only 127.0.0.1 of 127/8.
		case a.ip.IsLoopback() && unbound:
			loopback[a.Index] = a
		case a.Flags&net.FlagMulticast != 0 && (unbound || a.ip == bind):
			lan[a.Index] = a
		}
	}
	if len(lan) == 0 {
		return loopback
	}
	return lan
}
