package disk

import (
	"cmp"

	"golang.org/x/sys/unix"
)

// blockBytes is the unit of a file system's counts. Bsize is only the best size for a transfer,
// which on a folder shared with a virtual machine can be hundreds of times larger.
func blockBytes(stat *unix.Statfs_t) uint64 { return uint64(cmp.Or(stat.Frsize, stat.Bsize)) }
