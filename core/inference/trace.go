package inference

// A Trace is what the ranks have done for a job since its last Trace. Times are by rank 0's clock,
// in microseconds since it took the job in.
type Trace struct {
	// SentUs is when the output left the runner, which ties that clock to the receiver's.
	SentUs int64  `cbor:"1,keyasint,omitempty" json:"sent_us"`
	Spans  []Span `cbor:"2,keyasint,omitempty" json:"spans"`
}

// A Span is one stretch of one rank's time. Its words are the runner's own, never a user's.
type Span struct {
	Name       string `cbor:"1,keyasint"           json:"name"`
	Category   string `cbor:"2,keyasint"           json:"category"`
	Rank       int    `cbor:"3,keyasint,omitempty" json:"rank"`
	StartUs    int64  `cbor:"4,keyasint,omitempty" json:"start_us"`
	DurationUs int64  `cbor:"5,keyasint,omitempty" json:"duration_us"`
}
