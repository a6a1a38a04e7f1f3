//go:build clients

package vision_test

import (
	"testing"

	"exo/core/cluster"
	"exo/native/internal/enginetest"
)

func TestVisionSuite(t *testing.T) { enginetest.Pytest(t, cluster.VisionEnvironment) }
