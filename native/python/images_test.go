//go:build clients

package python_test

import (
	"testing"

	"exo/core/wire"
	"exo/native/internal/enginetest"
)

func TestImageModelsSuite(t *testing.T) {
	e := enginetest.Prepare(t)
	if err := e.PrepareFor(t.Context(), wire.ImageStack); err != nil {
		t.Fatal(err)
	}
	runSuite(t, e, e.CommandFor(wire.ImageStack).Path, "images")
}
