package bandwidth

import "golang.org/x/sys/unix"

// preferHugePages asks for huge pages, as runners do. They also fault in faster.
func preferHugePages(buffer []byte) { _ = unix.Madvise(buffer, unix.MADV_HUGEPAGE) }
