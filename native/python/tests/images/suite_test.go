//go:build clients

package images_test

import (
	"testing"

	"exo/core/cluster"
	"exo/native/internal/enginetest"
)

func TestImageModelsSuite(t *testing.T) { enginetest.Pytest(t, cluster.ImageEnvironment) }
