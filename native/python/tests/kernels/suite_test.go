package kernels_test

import (
	"testing"

	"exo/core/wire"
	"exo/native/internal/enginetest"
)

func TestKernelSuite(t *testing.T) { enginetest.Pytest(t, wire.TextStack) }
