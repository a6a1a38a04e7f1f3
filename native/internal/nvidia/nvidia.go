// Package nvidia finds out from files alone, without the slow nvidia-smi, whether CUDA can be used.
package nvidia

import (
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// CUDAVersion returns the newest major version of CUDA that both MLX and this machine support,
// or zero if there is none or CUDA_VISIBLE_DEVICES hides every GPU.
func CUDAVersion() int {
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set && (visible == "" || visible == "-1") {
		return 0
	}
	return cudaVersion(os.DirFS("/"))
}

func cudaVersion(root fs.FS) int {
	// A container without a GPU still sees its host's driver.
	if gpus, _ := fs.Glob(root, "dev/nvidia[0-9]*"); len(gpus) == 0 {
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
	clues := []string{string(banner)}
	for _, dir := range []string{"usr/lib/*-linux-gnu", "usr/lib64", "usr/lib"} {
		libraries, _ := fs.Glob(root, dir+"/libcuda.so.*")
		clues = append(clues, libraries...)
	}
	match := release.FindStringSubmatch(strings.Join(clues, "\n"))
	if match == nil {
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	return major
}
