package nvidia

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// A Sample is a GPU's state at one moment. Values that it does not report are zero, such as the memory of a
// GPU that shares the system's.
type Sample struct {
	Name                    string
	TotalBytes, FreeBytes   int64
	Percent, Celsius, Watts float64
}

// SampleCommand prints a line for [ParseSample] each second, about the GPU that runners use.
func SampleCommand() []string {
	first, _, _ := strings.Cut(os.Getenv("CUDA_VISIBLE_DEVICES"), ",")
	return []string{
		"nvidia-smi", "--id=" + cmp.Or(first, "0"), "--loop=1", "--format=csv,noheader,nounits",
		"--query-gpu=memory.total,memory.free,utilization.gpu,temperature.gpu,power.draw,name",
	}
}

// ParseSample reads a line from [SampleCommand].
func ParseSample(line string) (Sample, error) {
	var values [5]float64
	fields := strings.SplitN(line, ", ", len(values)+1)
	if len(fields) <= len(values) {
		return Sample{}, fmt.Errorf("it says %.200q", line)
	}
	for i := range values {
		var err error
		if values[i], err = strconv.ParseFloat(fields[i], 64); err != nil && !unsupported(fields[i]) {
			return Sample{}, fmt.Errorf("it says %.200q", line)
		}
	}
	return Sample{
		Name: fields[5], TotalBytes: int64(values[0]) << 20, FreeBytes: int64(values[1]) << 20,
		Percent: values[2], Celsius: values[3], Watts: values[4],
	}, nil
}

// unsupported distinguishes a value that this GPU never reports from a fault, such as "[GPU is lost]".
func unsupported(field string) bool {
	return strings.Contains(field, "N/A") || strings.Contains(field, "Not Supported") || strings.Contains(field, "Permission")
}
