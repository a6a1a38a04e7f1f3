// Package bandwidth measures the CPU's memory bandwidth, which bounds its decode speed.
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
	// bufferBytes is far larger than the CPU's caches.
	bufferBytes = 256 << 20
	passes      = 5
)

// OfCPU returns the read bandwidth in bytes per second of the given number of threads; zero means all
// cores. It takes a fraction of a second, and frees its buffer.
func OfCPU(threads int) (int64, error) { return measure(bufferBytes, threads, time.Now, scan) }

// scan reads a piece with SIMD, by searching for a byte that the buffer lacks.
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
				for piece := range slices.Chunk(part, 1<<20) { // Go cannot preempt assembly, so keep calls short.
					do(piece)
				}
			})
		}
		workers.Wait()
		return now().Sub(began)
	}

	// Untouched pages all map to the shared zero page, which would stay in the cache.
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
