//go:build clients

package images_test

import (
	"testing"

	"exo/core/wire"
	"exo/native/internal/enginetest"
)

func TestImageModelsSuite(t *testing.T) { enginetest.Pytest(t, wire.ImageStack) }
