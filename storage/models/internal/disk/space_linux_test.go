package disk

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestSpaceIsNotCountedInTransferSizes(t *testing.T) {
	if got := blockBytes(&unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096}); got != 4096 {
		t.Errorf("a block has %d bytes", got)
	}
}
