package node

import "golang.org/x/sys/unix"

const suspendAwareClock = unix.CLOCK_MONOTONIC_RAW
