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
	askDriver = func() string { return "576.02\n" }
	for name, test := range map[string]struct {
		root fstest.MapFS
		want int
	}{
		"new driver":           {fstest.MapFS{gpu: {}, module: driver("580.65.06")}, 13},
		"older driver":         {fstest.MapFS{gpu: {}, module: driver("570.124")}, 12},
		"too old":              {fstest.MapFS{gpu: {}, module: driver("535.183.01")}, 0},
		"no GPU":               {fstest.MapFS{"dev/nvidiactl": {}, module: driver("580.65.06")}, 0},
		"WSL":                  {fstest.MapFS{"dev/dxg": {}, wslDir + "/libcuda.so.1": {}}, 12},
		"WSL with another GPU": {fstest.MapFS{"dev/dxg": {}, wslDir + "/libd3d12.so": {}}, 0},
		"no driver":            {fstest.MapFS{gpu: {}}, 0},
		"only the library":     {fstest.MapFS{gpu: {}, "usr/lib64/libcuda.so.1": {}, "usr/lib64/libcuda.so.590.1": {}}, 13},
	} {
		if got := cudaVersion(test.root); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestSamples(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "2,GPU-ab")
	for line, want := range map[string]Sample{
		"24564, 20000, 37, 61, 212.50, 0, GPU-abc, 00000000:C1:00.0, RTX 4090":    {"RTX 4090", "0000:c1:00.0", 1, 24564 << 20, 20000 << 20, 37, 61, 212.5},
		"[N/A], [N/A], 0, 40, [Not Supported], 2, GPU-d, 0000000F:01:00.0, GB10":  {Name: "GB10", Bus: "000f:01:00.0", Celsius: 40},
		"0, 0, 0, 0, 0, 1, GPU-e, , Hidden":                                       {Name: "Hidden", Position: -1},
		"[GPU is lost], [GPU is lost], 0, 0, 0, 0, GPU-f, 00000000:01:00.0, H100": {},
		"No devices were found": {},
	} {
		if got, err := ParseSample(line); got != want || (err != nil) != (want == Sample{}) {
			t.Errorf("%s: got %+v, %v", line, got, err)
		}
	}
}
