package hardware

import (
	"github.com/shirou/gopsutil/v4/mem"
	"golang.org/x/sys/unix"

	"exo/core/cluster"
)

func describeSystem() cluster.Profile {
	return cluster.Profile{
		Machine:   sysctl("hw.model"),
		Chip:      sysctl("machdep.cpu.brand_string"),
		OSVersion: sysctl("kern.osproductversion"),
		OSBuild:   sysctl("kern.osversion"),
	}
}

func sysctl(name string) string {
	value, _ := unix.Sysctl(name)
	return value
}

// wiredLimit is what the operator lets the GPU keep resident, or zero for the default.
func wiredLimit() int64 {
	megabytes, _ := unix.SysctlUint32("iogpu.wired_limit_mb")
	return int64(megabytes) << 20
}

func available(ram *mem.VirtualMemoryStat) int64 {
	return availableOnMac(ram, unix.Getpagesize(), unix.SysctlUint32)
}
