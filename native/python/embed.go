// Package python embeds the runner and its CPU kernels, so that the binary needs no checkout.
package python

import "embed"

// Sources holds the packages exo_runner and exo_kernels.
//
//go:embed exo_runner/*.py exo_kernels/*.py
//go:embed exo_kernels/src/*.cpp exo_kernels/src/*.h exo_kernels/src/*/*.cpp exo_kernels/src/*/*.h
var Sources embed.FS

// PipelineFamilies names, one to a line, the model types that may be split by layers.
// tests/runner/test_pipeline.py shows for each that split equals whole.
//
//go:embed pipeline_families.txt
var PipelineFamilies string
