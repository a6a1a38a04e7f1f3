package inspect

import (
	"strings"
	"testing"

	"exo/storage/models/internal/modeltest"
)

func TestATemplateEndsEarlyWhereverItIsCutInsideABlock(t *testing.T) {
	for end := strings.Index(modeltest.TinyTemplate, "{%-") + 2; end < strings.Index(modeltest.TinyTemplate, "assistant"); end++ {
		if !TemplateTruncated([]byte(modeltest.TinyTemplate[:end])) {
			t.Errorf("%q passes", modeltest.TinyTemplate[:end])
		}
	}
}
