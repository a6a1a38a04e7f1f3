//go:build clients

package speech_test

import (
	"testing"

	"exo/core/cluster"
	"exo/native/internal/enginetest"
)

func TestSpeechSuite(t *testing.T) { enginetest.Pytest(t, cluster.SpeechEnvironment) }
