package main

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"exo/chaos/internal/rig"
)

// ballast is far larger than a processor's caches. It is filled, because untouched pages are all one page.
var ballast = sync.OnceValues(func() ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, 1<<30, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	preferHugePages(memory)
	for i := 0; i < len(memory); i += 4096 {
		memory[i] = 1
	}
	return memory, err
})

// bandwidth returns the bytes a second that all cores read from memory, at best. One sequential
// stream may not keep enough misses in flight, so each core also tries several at once.
func bandwidth(t rig.T) (best float64) {
	const tries = 3
	memory, err := ballast()
	rig.Check(t, err)
	for _, streams := range slices.Repeat([]int{1, 2, 4, 8}, tries) {
		var readers sync.WaitGroup
		start := time.Now()
		for share := range slices.Chunk(memory, len(memory)/cores()+1) {
			readers.Go(func() { runtime.KeepAlive(touch(share, streams)) })
		}
		readers.Wait()
		best = max(best, float64(len(memory))/time.Since(start).Seconds())
	}
	return best
}

// touch sums a byte of each cache line. That fetches the whole line, so no vector code can read faster.
//
//go:noinline
func touch(memory []byte, streams int) (sum byte) {
	const line, burst = 64, 4 * 64
	length := len(memory) / streams / burst * burst
	for offset := 0; offset < length; offset += burst {
		for at := offset; at < streams*length; at += length {
			lines := (*[burst]byte)(memory[at:])
			sum += lines[0] + lines[line] + lines[2*line] + lines[3*line]
		}
	}
	return sum
}
