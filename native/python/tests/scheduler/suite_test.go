package scheduler_test

import (
	"testing"

	"exo/core/wire"
	"exo/native/internal/enginetest"
)

func TestSchedulerSuite(t *testing.T) { enginetest.Pytest(t, wire.TextStack) }
