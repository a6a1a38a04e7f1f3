package engine

import (
	"archive/zip"
	_ "embed" // For the kernels.
	"os"
	"path/filepath"
	"strings"
)

// prebuiltPython is the Python that cmd/release/kernels.sh builds for. MLX has no stable ABI.
const prebuiltPython = "3.13"

// prebuiltKernels has a library for each instruction set of this architecture. The file is empty, and a
// release's build overlays it.
//
//go:embed kernels.zip
var prebuiltKernels string

// unpackKernels puts them where exo_kernels looks before it compiles.
func unpackKernels(sources string) error {
	if prebuiltKernels == "" {
		return nil
	}
	libraries, err := zip.NewReader(strings.NewReader(prebuiltKernels), int64(len(prebuiltKernels)))
	if err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(sources, "exo_kernels", "prebuilt"), libraries)
}

func (i interpreter) hasPrebuiltKernels() bool {
	return prebuiltKernels != "" && i.Version == prebuiltPython
}

// suitsKernels prefers a Python that needs no compiler to one that may find none.
func (i interpreter) suitsKernels() bool {
	return i.hasPrebuiltKernels() || (prebuiltKernels == "" && i.Headers)
}
