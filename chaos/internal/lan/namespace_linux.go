package lan

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func newHost() (*Host, error) {
	host := new(Host)
	return host, onOwnThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace, which needs root: %w", err)
		}
		host.namespace, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
}

// Do calls f on the host. The sockets that f opens and the processes that it starts stay there;
// goroutines that it starts are not there.
func (h *Host) Do(f func() error) error {
	return onOwnThread(func() error {
		if err := unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return f()
	})
}

// onOwnThread runs f on a thread that ends with it, so no other goroutine inherits its namespace.
func onOwnThread(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- f()
	}()
	return <-result
}
