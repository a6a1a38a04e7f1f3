// Package pdftext extracts a PDF's text with PDFium, in WebAssembly. It runs in a child process, because a
// document can make it loop or allocate without bound.
package pdftext

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// Command is the hidden subcommand that must call [Serve] with its one argument.
const Command = "pdf-text"

const (
	// startLimit is for compiling PDFium on a slow machine. timeLimit, for the document, begins after that.
	startLimit  = 5 * time.Minute
	timeLimit   = 20 * time.Second
	memoryLimit = 512 << 20
)

var errTooLong = errors.New("reading it takes too long")

type result struct{ Text, Problem string }

// semaphore admits one child at a time.
var semaphore = make(chan struct{}, 1)

// A Reader reads PDFs.
type Reader struct {
	// CacheDir is exo's own cache folder.
	CacheDir string
}

// Read returns the text, with a notice at the end if it was truncated. Errors are worded for users.
func (reader Reader) Read(ctx context.Context, document []byte) (string, error) {
	select {
	case semaphore <- struct{}{}:
		defer func() { <-semaphore }()
	case <-ctx.Done():
		return "", errTooLong
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	deadline := time.AfterFunc(startLimit, cancel)
	defer deadline.Stop()
	child := exec.CommandContext(ctx, self, Command, reader.CacheDir)
	child.Stdin, child.Env = bytes.NewReader(document), []string{}
	child.Stderr = onWrite(sync.OnceFunc(func() { deadline.Reset(timeLimit) }))
	output, err := child.Output()
	var r result
	switch {
	case ctx.Err() != nil:
		return "", errTooLong
	case err != nil:
		return "", fmt.Errorf("its reader failed: %w", err)
	case json.Unmarshal(output, &r) != nil:
		return "", errors.New("its reader gave no answer")
	case r.Problem != "":
		return "", errors.New(r.Problem)
	}
	return r.Text, nil
}

type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

// Serve runs in the child process, which must exit when it returns.
func Serve(cacheDir string) error {
	out := json.NewEncoder(os.Stdout)
	debug.SetMemoryLimit(memoryLimit / 2)
	done := make(chan result, 1)
	go func() {
		text, err := readInput(cacheDir)
		if err != nil {
			done <- result{Problem: err.Error()}
		} else {
			done <- result{Text: text}
		}
	}()
	// macOS enforces no memory limit, so the child polls its own usage. It also times out by itself, in
	// case its parent has died.
	used := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	for began := time.Now(); time.Since(began) < startLimit+timeLimit; {
		select {
		case r := <-done:
			return out.Encode(r)
		case <-time.After(5 * time.Millisecond):
		}
		if metrics.Read(used); used[0].Value.Uint64() > memoryLimit {
			return out.Encode(result{Problem: "reading it takes too much memory"})
		}
	}
	return errTooLong
}

func readInput(cacheDir string) (string, error) {
	document, err := io.ReadAll(os.Stdin)
	if err != nil {
		return "", err
	}
	reader, err := startPDFium(cacheDir)
	if err != nil {
		return "", err
	}
	fmt.Fprintln(os.Stderr, "started") // The parent now times the document.
	return extract(reader, document)
}
