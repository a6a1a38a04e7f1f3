//go:build clients

package python_test

import (
	"testing"

	"exo/core/wire"
	"exo/native/internal/enginetest"
)

func TestVisionSuite(t *testing.T) {
	e := enginetest.Prepare(t)
	if err := e.PrepareFor(t.Context(), wire.VisionStack); err != nil {
		t.Fatal(err)
	}
	files(t, "tests/runner") // It has the rig.
	runSuite(t, e, e.CommandFor(wire.VisionStack).Path, "vision")
}
