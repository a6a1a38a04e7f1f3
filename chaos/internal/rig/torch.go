package rig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// RunWithTorch runs Python with the PyTorch and Transformers of llama.cpp's converter, and the listed packages.
func RunWithTorch(t T, requirements string, args ...string) {
	t.Helper()
	list, err := os.ReadFile(requirements)
	Check(t, err)
	python := converterPython(t)
	packages := Cached(t, filepath.Join(engineDir(t), fmt.Sprintf("torch-tests-%.8x", sha256.Sum256(list))), func(draft string) {
		run(t, python, "-m", "pip", "install", "--quiet", "--require-hashes", "--no-deps", "--target", draft, "--requirement", requirements)
	})
	run(t, "env", append([]string{"PYTHONPATH=" + packages, python, "-B"}, args...)...)
}
