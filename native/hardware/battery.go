package hardware

import (
	"context"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strings"

	"exo/native/internal/tool"
)

// OnBattery reports whether the computer runs on its battery.
func OnBattery(ctx context.Context) bool {
	if runtime.GOOS == "darwin" {
		source, _ := tool.Run(ctx, "pmset", "-g", "ps")
		return strings.Contains(source, "'Battery Power'")
	}
	return onBattery(os.DirFS("/"))
}

// onBattery looks at the chargers too, since a battery also discharges beside a weak one, or down to a limit.
func onBattery(root fs.FS) (discharging bool) {
	supplies, _ := fs.Glob(root, "sys/class/power_supply/*")
	for _, dir := range supplies {
		read := func(name string) string { return readText(root, path.Join(dir, name)) }
		switch {
		case read("scope") == "Device": // That of a mouse, say.
		case read("type") == "Battery":
			discharging = discharging || read("status") == "Discharging"
		case number(read("online")) > 0:
			return false
		}
	}
	return discharging
}
