// Package pdftext reads the text of a PDF in a child process, because a parser can be made to loop or
// to inflate without end, and only a process can be stopped.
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
	"time"
)

// Command is the argument on which the program has to call [Serve].
const Command = "pdf-text"

const (
	timeLimit   = 20 * time.Second
	memoryLimit = 512 << 20
)

var errTooLong = errors.New("reading it takes too long")

type result struct{ Text, Problem string }

// turn admits one child at a time.
var turn = make(chan struct{}, 1)

// Read returns the text, which ends with a note if some was left out. An error is in words for a user.
func Read(ctx context.Context, document []byte) (string, error) {
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return "", errTooLong
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	child := exec.CommandContext(ctx, self, Command)
	child.Stdin, child.Env = bytes.NewReader(document), []string{}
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

// Serve is the child. The process has to end when it returns.
func Serve() error {
	out := json.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr // The library prints what surprises it.
	debug.SetMemoryLimit(memoryLimit / 2)
	done := make(chan result, 1)
	go func() {
		var r result
		document, err := io.ReadAll(os.Stdin)
		if err == nil {
			r.Text, err = extract(document)
		}
		if err != nil {
			r.Problem = err.Error()
		}
		done <- r
	}()
	// macOS enforces no limit on memory, so the child watches its own. It watches the time too, in case
	// its node has died.
	used := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	for began := time.Now(); time.Since(began) < 2*timeLimit; {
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
