package node

import "golang.org/x/sys/unix"

const wakefulClock = unix.CLOCK_MONOTONIC_RAW
