package bandwidth

import "golang.org/x/sys/unix"

// preferHugePages asks for the pages that runners have, and that are quicker to come by.
func preferHugePages(buffer []byte) { _ = unix.Madvise(buffer, unix.MADV_HUGEPAGE) }
