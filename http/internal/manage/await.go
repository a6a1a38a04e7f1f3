package manage

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"exo/core/cluster"
	"exo/http/internal/jsonio"
	"exo/http/internal/sse"
)

const (
	maxAwaitSeconds = 300
	awaitInterval   = 100 * time.Millisecond
)

// await streams one event as soon as the model has an instance, ready or not.
func (api API) await(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	model := cluster.ModelID(query.Get("model_id"))
	if model == "" {
		return malformed("query", jsonio.Invalid("model_id", "is required"))
	}
	seconds, err := strconv.ParseFloat(cmp.Or(query.Get("timeout_seconds"), "0"), 64)
	if err != nil || jsonio.Within("", &seconds, 0, maxAwaitSeconds) != nil {
		return malformed("query", jsonio.Invalid("timeout_seconds", "must be a number from 0, for no limit, to %d", maxAwaitSeconds))
	}
	var timeout <-chan time.Time
	if seconds > 0 {
		timeout = time.After(time.Duration(seconds * float64(time.Second)))
	}

	stream := sse.New(w)
	for stream.KeepAlive(); stream.Err() == nil; {
		view := api.Node.View()
		for instance, spec := range view.State.Specs() {
			if spec.Card.Model == model {
				shown := layoutOf(instance, spec.Card, spec.Runners).tagged(api.cardEncoder(view.State))
				stream.Data(jsonio.Marshal(snakeCase(object{"type": "ready", "instance": shown})))
				return nil
			}
		}
		if stream.KeepAliveIn() <= 0 {
			stream.KeepAlive()
		}
		select {
		case <-time.After(awaitInterval):
		case <-timeout:
			stream.Data(jsonio.Marshal(object{"type": "timeout", "message": fmt.Sprintf("%s had no instance within %g s", model, seconds)}))
			return nil
		case <-r.Context().Done():
			return nil
		}
	}
	return nil
}
