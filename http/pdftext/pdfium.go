package pdftext

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
)

// startPDFium starts an instance that lives until the process ends. Compiling takes seconds, so the machine
// code is cached under cacheDir if that is writable.
func startPDFium(cacheDir string) (pdfium.Pdfium, error) {
	ctx := experimental.WithCompilationWorkers(context.Background(), min(runtime.NumCPU(), 4))
	engine := wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling)
	start := func(engine wazero.RuntimeConfig) (pdfium.Pool, error) {
		return webassembly.Init(webassembly.Config{
			Context: ctx, RuntimeConfig: engine, MaxTotal: 1, Stdout: io.Discard, Stderr: io.Discard,
			FSConfig: wazero.NewFSConfig(), // The default lets PDFium reach every file.
		})
	}
	cacheDir = filepath.Join(cacheDir, "pdfium")
	var pool pdfium.Pool
	cache, err := wazero.NewCompilationCacheWithDir(cacheDir)
	if err == nil {
		pool, err = start(engine.WithCompilationCache(cache))
	}
	if err != nil { // wazero fails on a damaged cache, and would go on failing.
		_ = os.RemoveAll(cacheDir)
		pool, err = start(engine)
	}
	if err != nil {
		return nil, fmt.Errorf("its reader does not start: %w", err)
	}
	return pool.GetInstanceWithContext(ctx)
}
