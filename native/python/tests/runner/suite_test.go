package runner_test

import (
	"testing"

	"exo/core/cluster"
	"exo/native/internal/enginetest"
)

func TestRunnerSuite(t *testing.T) { enginetest.Pytest(t, cluster.TextEnvironment) }
