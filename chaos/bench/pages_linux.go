package main

import "golang.org/x/sys/unix"

// preferHugePages asks for the pages that runners keep their weights in.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
