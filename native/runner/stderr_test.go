package runner

import (
	"testing"

	"exo/core/cluster"
)

func TestMLXErrorsAreRecognised(t *testing.T) {
	for _, want := range []cluster.Diagnostic{
		{Line: "[ring] Receiving from socket 51 failed with errno 54", Kind: cluster.RingSocketError, Errno: 54},
		{Line: "[ring] Sending to socket 7 failed with errno 32", Kind: cluster.RingSocketError, Errno: 32},
		{Line: "[ring] Socket 4 was closed by the peer", Kind: cluster.RingSocketError},
		{Line: "[ring] Too many send/recv errors. Aborting...", Kind: cluster.RingAborted},
		{Line: "[ring] Too many send/recv errors. Failing pending tasks...", Kind: cluster.RingAborted},
		{Line: "libc++abi: [METAL] Command buffer execution failed: Caused GPU Timeout Error", Kind: cluster.MetalTimeout},
		{Line: "a template that mentions [ring] Too many send/recv errors. Aborting..."},
		{Line: "UserWarning: resource_tracker: There appear to be 1 leaked semaphore objects"},
	} {
		if got := diagnose(want.Line); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
