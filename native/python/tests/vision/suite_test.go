//go:build clients

package vision_test

import (
	"testing"

	"exo/core/wire"
	"exo/native/internal/enginetest"
)

func TestVisionSuite(t *testing.T) { enginetest.Pytest(t, wire.VisionStack) }
