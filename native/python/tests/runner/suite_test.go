package runner_test

import (
	"testing"

	"exo/core/wire"
	"exo/native/internal/enginetest"
)

func TestRunnerSuite(t *testing.T) { enginetest.Pytest(t, wire.TextStack) }
