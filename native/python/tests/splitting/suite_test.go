package splitting_test

import (
	"testing"

	"exo/core/cluster"
	"exo/native/internal/enginetest"
)

func TestSplittingSuite(t *testing.T) { enginetest.Pytest(t, cluster.TextEnvironment) }
