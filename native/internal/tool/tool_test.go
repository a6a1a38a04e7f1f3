package tool

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"
)

func TestAFeedIsStartedAgain(t *testing.T) {
	for script, want := range map[string]string{
		"echo good":                     "it exited",
		"echo good; sleep 60":           "it was silent",
		"echo good; echo bad; sleep 60": "unreadable",
	} {
		ctx, cancel := context.WithCancel(t.Context())
		var failure error
		Feed{
			Command: []string{"sh", "-c", script}, Timeout: 300 * time.Millisecond,
			OnLine: func(line string) error {
				if line != "good" {
					return errors.New("unreadable")
				}
				if failure != nil {
					cancel()
				}
				return nil
			},
			OnFailure: func(err error) { failure = err },
		}.Follow(ctx)
		cancel()
		if !strings.Contains(failure.Error(), want) {
			t.Errorf("%s: got %v, want %s", script, failure, want)
		}
	}
}
