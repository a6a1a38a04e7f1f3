package main

import (
	"os"
	"os/exec"
	"path/filepath"

	"exo/chaos/internal/rig"
)

// gguf returns the model with every matrix in Q4_0, which has as many bits a weight as our copy.
func (b *bench) gguf() string {
	return cached(b, rig.ModelDir(b, string(b.model)+"-Q4_0.gguf"), func(draft string) {
		wide := draft + "-f16"
		script := filepath.Join(string(b.llama), "convert_hf_to_gguf.py")
		run(b, exec.Command(converterPython(b), script, "--outtype", "f16", "--outfile", wide, b.model.originalDir(b)))
		run(b, b.llama.command("llama-quantize", "--pure", wide, draft, "Q4_0"))
	})
}

// converterPython returns a Python that can run llama.cpp's converter. The packages are conda-forge's,
// because pip's PyTorch brings gigabytes of CUDA.
func converterPython(t rig.T) string {
	dir := rig.ModelDir(t, "gguf-converter")
	// An environment cannot be renamed, so a file marks it as whole.
	cached(t, dir+".complete", func(draft string) {
		t.Logf("installing PyTorch for llama.cpp's converter, with micromamba")
		rig.Check(t, os.RemoveAll(dir))
		run(t, exec.Command("micromamba", "create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge",
			"python=3.12", "pytorch-cpu", "transformers", "sentencepiece", "protobuf"))
		rig.Check(t, os.WriteFile(draft, nil, 0o644))
	})
	return filepath.Join(dir, "bin", "python")
}
