package scheduler_test

import (
	"testing"

	"exo/core/cluster"
	"exo/native/internal/enginetest"
)

func TestSchedulerSuite(t *testing.T) { enginetest.Pytest(t, cluster.TextEnvironment) }
