package hardware

import (
	"cmp"
	"os"
	"runtime"

	"github.com/shirou/gopsutil/v4/mem"

	"exo/core/cluster"
)

func describeSystem() cluster.Profile {
	root := os.DirFS("/")
	return cluster.Profile{
		Machine: cmp.Or(
			readText(root, "sys/class/dmi/id/product_name"),
			readText(root, "sys/firmware/devicetree/base/model"),
			"Linux",
		),
		Chip:      cmp.Or(readField(root, "proc/cpuinfo", "model name", ":"), runtime.GOARCH),
		OSVersion: cmp.Or(readField(root, "etc/os-release", "PRETTY_NAME", "="), "Linux"),
		OSBuild:   readText(root, "proc/sys/kernel/osrelease"),
	}
}

// wiredLimit exists only on macOS.
func wiredLimit() int64 { return 0 }

func available(ram *mem.VirtualMemoryStat) int64 { return int64(ram.Available) }
