package engine

import (
	"archive/zip"
	_ "embed" // For the libraries.
	"os"
	"strings"
)

// prebuiltPython is the Python that cmd/release/prebuild.sh builds for. MLX has no stable ABI.
const prebuiltPython = "3.13"

// prebuilt has the kernels for each instruction set of this architecture, and llama.cpp for a common one. The
// file is empty, and a release's build overlays it.
//
//go:embed prebuilt.zip
var prebuilt string

// unpackPrebuilt puts each library in its package.
func unpackPrebuilt(sources string) error {
	if prebuilt == "" {
		return nil
	}
	libraries, err := zip.NewReader(strings.NewReader(prebuilt), int64(len(prebuilt)))
	if err != nil {
		return err
	}
	return os.CopyFS(sources, libraries)
}

func (i interpreter) hasPrebuiltKernels() bool {
	return prebuilt != "" && i.Version == prebuiltPython
}

// suitsKernels prefers a Python that needs no compiler to one that may find none.
func (i interpreter) suitsKernels() bool {
	return i.hasPrebuiltKernels() || (prebuilt == "" && i.Headers)
}
