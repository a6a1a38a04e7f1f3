package hardware

import (
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path"
	"strings"

	"exo/core/cluster"
)

// interfaces lists each address of each interface that is up, or only the one that is bound.
func interfaces(bound netip.Addr) []cluster.Interface {
	var found []cluster.Interface
	links, _ := net.Interfaces()
	for _, link := range links {
		if link.Flags&net.FlagUp == 0 {
			continue
		}
		kind, megabits := describeLink(os.DirFS("/"), link.Name)
		addrs, _ := link.Addrs()
		for _, addr := range addrs {
			if prefix, ok := addr.(*net.IPNet); ok && (!bound.IsValid() || prefix.IP.Equal(bound.AsSlice())) {
				found = append(found, cluster.Interface{Name: link.Name, IP: prefix.IP.String(), Kind: kind, Megabits: megabits})
			}
		}
	}
	if found == nil && bound.IsValid() {
		return []cluster.Interface{{IP: bound.String()}} // Linux takes all of 127.0.0.0/8, but lists one address.
	}
	return found
}

// describeLink reads an interface's kind and speed from sysfs. A virtual one has no driver, and its speed
// is meaningless.
func describeLink(root fs.FS, name string) (_ cluster.InterfaceKind, megabits int) {
	const typeEthernet = "1"
	dir := path.Join("sys/class/net", name)
	driver := readField(root, path.Join(dir, "device/uevent"), "DRIVER", "=")
	speed := func() int { return int(max(number(readText(root, path.Join(dir, "speed"))), 0)) }
	switch {
	case readField(root, path.Join(dir, "uevent"), "DEVTYPE", "=") == "wlan":
		return cluster.WiFi, 0
	case strings.HasPrefix(driver, "thunderbolt"):
		return cluster.Thunderbolt, speed()
	case driver != "" && readText(root, path.Join(dir, "type")) == typeEthernet:
		return cluster.Ethernet, speed()
	}
	return "", 0
}
