package splitting_test

import (
	"testing"

	"exo/core/wire"
	"exo/native/internal/enginetest"
)

func TestSplittingSuite(t *testing.T) { enginetest.Pytest(t, wire.TextStack) }
