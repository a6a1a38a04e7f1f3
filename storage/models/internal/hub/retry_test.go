package hub

import (
	"net/http"
	"testing"
	"time"
)

func TestTheHubsWaitIsHonouredWithinALimit(t *testing.T) {
	for want, header := range map[time.Duration]http.Header{
		42 * time.Second: {"Ratelimit": {`"api";r=0;t=42`}},
		7 * time.Second:  {"Retry-After": {"7"}},
		maxRateWait:      {"Retry-After": {"86400"}},
	} {
		if got := retryAfter(&statusError{http.StatusTooManyRequests, header}); got != want {
			t.Errorf("%v: waits %v, want %v", header, got, want)
		}
	}
}
