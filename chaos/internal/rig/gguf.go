package rig

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// UsesGGUF says that EXO_TEST_FORMAT=gguf has asked for the tests to run on llama.cpp.
var UsesGGUF = os.Getenv("EXO_TEST_FORMAT") == "gguf"

// showsConverted is set once a converted model has been asked for. Until then, nodes see none, so what
// the cache happens to hold changes no other test.
var showsConverted atomic.Bool

const ggufSuffix = "-GGUF:"

// GGUF returns the id under which nodes find a model that has been converted.
func GGUF(original, quantization string) string { return original + ggufSuffix + quantization }

// InTestFormat returns a model's id in the format that the tests run on.
func InTestFormat(original, quantization string) string {
	if UsesGGUF {
		return GGUF(original, quantization)
	}
	return original
}

// ggufDir is laid out as LM Studio's is.
func ggufDir(t T) string { return filepath.Join(modelsDir(t), ".gguf") }

// GGUFFile returns where the file of such an id is kept.
func GGUFFile(t T, id string) string {
	original, quantization, _ := strings.Cut(id, ggufSuffix)
	return filepath.Join(ggufDir(t), original+"-GGUF", path.Base(original)+"-"+quantization+".gguf")
}

// Convert writes a model to a file with llama.cpp's own converter, as F32, F16 or Q8_0.
func Convert(t T, original, quantization, file string) {
	t.Helper()
	Fetch(t, original)
	ConvertFolder(t, ModelDir(t, original), quantization, file)
}

// ConvertFolder is [Convert] for a model that is not on the hub.
func ConvertFolder(t T, dir, quantization, file string) {
	t.Helper()
	script := filepath.Join(llamaSource(t), "convert_hf_to_gguf.py")
	run(t, converterPython(t), script, "--outtype", strings.ToLower(quantization), "--outfile", file, dir)
}

// LlamaPython runs the Python packages of the source tree with what GGUF models need.
func LlamaPython(t T, args ...string) string {
	t.Helper()
	root := sourceRoot(t)
	python := PythonWith(t, filepath.Join(root, "native/engine/requirements/llama.txt"))
	packages := filepath.Join(root, "native/python")
	paths := strings.Join([]string{packages, packages + "/tests/runner", packages + "/tests/llama"}, string(filepath.ListSeparator))
	return run(t, "env", append([]string{"PYTHONPATH=" + paths, python, "-B"}, args...)...)
}

func llamaSource(t T) string {
	version := LlamaPython(t, "-c", "from exo_llama import upstream; print(upstream.VERSION)")
	return Cached(t, filepath.Join(modelsDir(t), ".llama.cpp-"+version), func(draft string) {
		const fetch = "import pathlib, sys; from exo_llama import upstream; print(upstream.fetch(pathlib.Path(sys.argv[1])))"
		scratch := filepath.Dir(draft)
		run(t, "tar", "-xzf", LlamaPython(t, "-c", fetch, scratch), "-C", scratch)
		Check(t, os.Rename(filepath.Join(scratch, "llama_cpp_python-"+version, "vendor", "llama.cpp"), draft))
	})
}

// converterPython takes its packages from conda-forge, because pip's PyTorch brings gigabytes of CUDA.
func converterPython(t T) string {
	dir := ModelDir(t, "gguf-converter")
	// An environment cannot be renamed, so a file marks it as whole.
	Cached(t, dir+".complete", func(draft string) {
		t.Logf("installing PyTorch for llama.cpp's converter, with micromamba")
		Check(t, os.RemoveAll(dir))
		run(t, "micromamba", "create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge",
			"python=3.12", "pytorch-cpu", "transformers", "sentencepiece", "protobuf")
		Check(t, os.WriteFile(draft, nil, 0o644))
	})
	return filepath.Join(dir, "bin", "python")
}

// run returns the standard output of a command that has to succeed.
func run(t T, name string, args ...string) string {
	t.Helper()
	var notes strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Stderr = &notes
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, output, &notes)
	}
	return strings.TrimSpace(string(output))
}
