package traces

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/http/internal/jsonio"
)

type object = jsonio.Object

// A trace's span start times are Unix microseconds.
type trace struct {
	header
	spans []inference.Span
}

type header struct {
	Task    string          `json:"taskId"`
	Model   cluster.ModelID `json:"modelId"`
	Created time.Time       `json:"createdAt"`
}

// chromeFile has its header first, so that listing traces need not read the events.
type chromeFile[Event any] struct {
	Header header  `json:"otherData"`
	Events []Event `json:"traceEvents"`
}

type chromeSpan struct {
	Name     string `json:"name"`
	Category string `json:"cat"`
	Phase    string `json:"ph"`
	Start    int64  `json:"ts"`
	Duration int64  `json:"dur"`
	Process  int    `json:"pid"`
	Rank     int    `json:"tid"`
	Args     object `json:"args"`
}

// complete is Chrome's phase for an event with a duration.
const complete = "X"

func (t trace) encode() []byte {
	file, ranks := chromeFile[any]{Header: t.header, Events: []any{}}, map[int]bool{}
	for _, s := range t.spans {
		file.Events = append(file.Events, chromeSpan{s.Name, s.Category, complete, s.StartUs, s.DurationUs, 0, s.Rank, object{"rank": s.Rank}})
		ranks[s.Rank] = true
	}
	for _, rank := range slices.Sorted(maps.Keys(ranks)) {
		file.Events = append(file.Events, object{"name": "thread_name", "ph": "M", "pid": 0, "tid": rank, "args": object{"name": fmt.Sprint("Rank ", rank)}})
	}
	return jsonio.Marshal(file)
}

func decode(data []byte) (trace, error) {
	var file chromeFile[chromeSpan]
	err := json.Unmarshal(data, &file)
	t := trace{header: file.Header}
	for _, e := range file.Events {
		if e.Phase == complete {
			t.spans = append(t.spans, inference.Span{Name: e.Name, Category: e.Category, Rank: e.Rank, StartUs: e.Start, DurationUs: e.Duration})
		}
	}
	return t, err
}

func decodeHeader(file io.Reader) (h header, err error) {
	decoder := json.NewDecoder(file)
	for _, want := range []json.Token{json.Delim('{'), "otherData"} {
		if token, err := decoder.Token(); err != nil || token != want {
			return h, errors.New("it does not begin with otherData")
		}
	}
	err = decoder.Decode(&h)
	return h, err
}
