// Package nvidia detects CUDA mostly from files, and parses nvidia-smi's output.
package nvidia

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"exo/native/internal/tool"
)

// CUDAVersion returns the newest major version of CUDA that both MLX and this machine support,
// or zero if there is none or CUDA_VISIBLE_DEVICES hides every GPU.
func CUDAVersion() int {
	if hidden() {
		return 0
	}
	return cudaVersion(os.DirFS("/"))
}

// Visible reports whether there is a GPU that CUDA_VISIBLE_DEVICES does not hide.
func Visible() bool { return present(os.DirFS("/")) && !hidden() }

// WhyAbsent says why a node that started with a [CUDAVersion] of zero has no GPU.
func WhyAbsent() string {
	switch root := os.DirFS("/"); {
	case !present(root):
		return "there is no Apple or NVIDIA GPU"
	case hidden():
		return "CUDA_VISIBLE_DEVICES hides the GPU"
	case cudaVersion(root) == 0:
		return "the NVIDIA driver is missing or older than 550"
	}
	return "the GPU appeared after exo started, so restart exo to use it"
}

// Compiler returns the path of the CUDA toolkit's nvcc, or "". Its installers leave it off the PATH.
func Compiler() string {
	candidates := []string{os.Getenv("CUDACXX"), "nvcc"}
	for _, toolkit := range []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), "/usr/local/cuda", "/opt/cuda"} {
		if toolkit != "" {
			candidates = append(candidates, filepath.Join(toolkit, "bin/nvcc"))
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

func hidden() bool {
	visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	return set && (visible == "" || visible == "-1")
}

// present looks for a device, since a container without a GPU still sees its host's driver.
func present(root fs.FS) bool {
	gpus, _ := fs.Glob(root, "dev/nvidia[0-9]*")
	return len(gpus) > 0 || underWSL(root)
}

// wslDir has the libraries and nvidia-smi of Windows's driver. It is not on a service's PATH.
const wslDir = "usr/lib/wsl/lib"

// underWSL reports whether Windows shares an NVIDIA GPU, which then has no device or kernel module of its own.
func underWSL(root fs.FS) bool {
	_, deviceErr := fs.Stat(root, "dev/dxg")
	_, driverErr := fs.Stat(root, wslDir+"/libcuda.so.1")
	return deviceErr == nil && driverErr == nil
}

func smi() string {
	if underWSL(os.DirFS("/")) {
		return "/" + wslDir + "/nvidia-smi"
	}
	return "nvidia-smi"
}

// askDriver is slow, so it serves only where no file has the driver's version.
var askDriver = sync.OnceValue(func() string {
	version, _ := tool.Run(context.Background(), smi(), "--query-gpu=driver_version", "--format=csv,noheader")
	return version
})

func cudaVersion(root fs.FS) int {
	if !present(root) {
		return 0
	}
	switch driver := driverVersion(root); {
	case driver >= 580:
		return 13
	case driver >= 550:
		return 12
	default:
		return 0
	}
}

var release = regexp.MustCompile(`\b(\d{3})\.\d+`)

// driverVersion asks the kernel module or, in sandboxes that hide it, the library's file name.
func driverVersion(root fs.FS) int {
	banner, _ := fs.ReadFile(root, "proc/driver/nvidia/version")
	candidates := []string{string(banner)}
	for _, dir := range []string{"usr/lib/*-linux-gnu", "usr/lib64", "usr/lib"} {
		libraries, _ := fs.Glob(root, dir+"/libcuda.so.*")
		candidates = append(candidates, libraries...)
	}
	if underWSL(root) {
		candidates = []string{askDriver()}
	}
	match := release.FindStringSubmatch(strings.Join(candidates, "\n"))
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	return major
}
