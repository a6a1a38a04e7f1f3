//go:build !linux

package lan

import "errors"

var errNotLinux = errors.New("network namespaces need Linux")

func newHost() (*Host, error) { return nil, errNotLinux }

// Do fails, since only Linux has hosts.
func (*Host) Do(func() error) error { return errNotLinux }
