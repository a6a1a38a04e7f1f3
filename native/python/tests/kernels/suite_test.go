package kernels_test

import (
	"testing"

	"exo/core/cluster"
	"exo/native/internal/enginetest"
)

func TestKernelSuite(t *testing.T) { enginetest.Pytest(t, cluster.TextEnvironment) }
