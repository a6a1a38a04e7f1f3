package disk

import (
	"cmp"

	"golang.org/x/sys/unix"
)

// blockBytes is the unit of statfs's block counts. Bsize is only the preferred I/O size, which on a folder
// shared with a virtual machine can be hundreds of times larger.
func blockBytes(stat *unix.Statfs_t) uint64 { return uint64(cmp.Or(stat.Frsize, stat.Bsize)) }
