package nvidia

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A Sample is a GPU's state at one moment. Values that it does not report are zero, such as the memory of a
// GPU that shares the system's.
type Sample struct {
	Name, Bus string
	// Position is its number among the GPUs that CUDA shows to runners, or -1 if it is hidden.
	Position                int
	TotalBytes, FreeBytes   int64
	Percent, Celsius, Watts float64
}

// SampleCommand prints a line for [ParseSample] about each GPU, each second.
func SampleCommand() []string {
	return []string{
		smi(), "--loop=1", "--format=csv,noheader,nounits",
		"--query-gpu=memory.total,memory.free,utilization.gpu,temperature.gpu,power.draw,index,uuid,pci.bus_id,name",
	}
}

// ParseSample reads a line from [SampleCommand].
func ParseSample(line string) (Sample, error) {
	var values [6]float64
	fields := strings.SplitN(line, ", ", len(values)+3)
	if len(fields) < len(values)+3 {
		return Sample{}, fmt.Errorf("it says %.200q", line)
	}
	for i := range values {
		var err error
		if values[i], err = strconv.ParseFloat(fields[i], 64); err != nil && !unsupported(fields[i]) {
			return Sample{}, fmt.Errorf("it says %.200q", line)
		}
	}
	const busLength = len("0000:01:00.0") // nvidia-smi pads the domain further than the kernel does.
	return Sample{
		Name: fields[8], Bus: strings.ToLower(fields[7][max(len(fields[7])-busLength, 0):]), Position: position(int(values[5]), fields[6]),
		TotalBytes: int64(values[0]) << 20, FreeBytes: int64(values[1]) << 20, Percent: values[2], Celsius: values[3], Watts: values[4],
	}, nil
}

// position applies CUDA_VISIBLE_DEVICES, which lists indexes or the beginnings of UUIDs.
func position(index int, uuid string) int {
	visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	if !set {
		return index
	}
	return slices.IndexFunc(strings.Split(visible, ","), func(id string) bool {
		id = strings.TrimSpace(id)
		return id == strconv.Itoa(index) || (strings.HasPrefix(id, "GPU-") && strings.HasPrefix(uuid, id))
	})
}

// unsupported distinguishes a value that this GPU never reports from a fault, such as "[GPU is lost]".
func unsupported(field string) bool {
	return strings.Contains(field, "N/A") || strings.Contains(field, "Not Supported") || strings.Contains(field, "Permission")
}
