package nvidia

import (
	"testing"
	"testing/fstest"
)

func TestCUDAVersion(t *testing.T) {
	const gpu, module = "dev/nvidia0", "proc/driver/nvidia/version"
	driver := func(version string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte("NVRM version: NVIDIA UNIX x86_64 Kernel Module  " + version + "\nGCC version: 12.3.0")}
	}
	for name, test := range map[string]struct {
		root fstest.MapFS
		want int
	}{
		"new driver":       {fstest.MapFS{gpu: {}, module: driver("580.65.06")}, 13},
		"older driver":     {fstest.MapFS{gpu: {}, module: driver("570.124")}, 12},
		"too old":          {fstest.MapFS{gpu: {}, module: driver("535.183.01")}, 0},
		"no GPU":           {fstest.MapFS{"dev/nvidiactl": {}, module: driver("580.65.06")}, 0},
		"no driver":        {fstest.MapFS{gpu: {}}, 0},
		"only the library": {fstest.MapFS{gpu: {}, "usr/lib64/libcuda.so.1": {}, "usr/lib64/libcuda.so.590.1": {}}, 13},
	} {
		if got := cudaVersion(test.root); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestSamples(t *testing.T) {
	for line, want := range map[string]Sample{
		"24564, 20000, 37, 61, 212.50, NVIDIA GeForce RTX 4090":   {"NVIDIA GeForce RTX 4090", 24564 << 20, 20000 << 20, 37, 61, 212.5},
		"[N/A], [N/A], 0, 40, [Not Supported], NVIDIA GB10":       {Name: "NVIDIA GB10", Celsius: 40},
		"[GPU is lost], [GPU is lost], 0, 0, 0, NVIDIA H100 PCIe": {},
		"No devices were found":                                   {},
	} {
		if got, err := ParseSample(line); got != want || (err != nil) != (want == Sample{}) {
			t.Errorf("%s: got %+v, %v", line, got, err)
		}
	}
}
