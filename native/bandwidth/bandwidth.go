// Package bandwidth measures how fast the processor reads memory, which bounds how fast it decodes.
package bandwidth

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// bufferBytes is well beyond what the caches of a few cores hold.
	bufferBytes = 256 << 20
	passes      = 5
)

// OfCPU returns the bytes a second that so many threads read together, or all if that is zero.
// It takes a fraction of a second, and leaves no memory in use.
func OfCPU(threads int) (int64, error) { return measure(bufferBytes, threads, time.Now, scan) }

// scan reads a piece in vector code, by searching it for a byte that the buffer lacks.
func scan(piece []byte) int { return bytes.IndexByte(piece, 2) }

// measure times several passes of read over a new buffer, and returns the rate of the fastest.
func measure(size, threads int, now func() time.Time, read func([]byte) int) (int64, error) {
	buffer, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Munmap(buffer) }()
	preferHugePages(buffer)
	threads = min(cmp.Or(threads, runtime.GOMAXPROCS(0)), runtime.GOMAXPROCS(0))
	inParallel := func(do func([]byte)) time.Duration {
		var workers sync.WaitGroup
		began := now()
		for part := range slices.Chunk(buffer, size/threads+1) {
			workers.Go(func() {
				for piece := range slices.Chunk(part, 1<<20) { // Go cannot preempt the assembly within one.
					do(piece)
				}
			})
		}
		workers.Wait()
		return now().Sub(began)
	}

	// Pages that were never written all share one of zeros, which stays in the cache.
	inParallel(func(piece []byte) {
		for i := 0; i < len(piece); i += 4096 {
			piece[i] = 1
		}
	})
	times := make([]time.Duration, passes)
	for i := range times {
		times[i] = inParallel(func(piece []byte) { sink(read(piece)) })
	}
	return int64(size) * int64(time.Second) / int64(slices.Min(times)), nil
}

//go:noinline
func sink(int) {}
