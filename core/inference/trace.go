package inference

// A Trace is the spans of a job since its last Trace. Times are microseconds on rank 0's clock since the
// job arrived.
type Trace struct {
	// SentUs is when the output left the runner, which ties that clock to the receiver's.
	SentUs int64  `cbor:"1,keyasint,omitempty" json:"sent_us"`
	Spans  []Span `cbor:"2,keyasint,omitempty" json:"spans"`
}

// A Span is one timed operation on one rank. It never holds a user's text.
type Span struct {
	Name       string `cbor:"1,keyasint"           json:"name"`
	Category   string `cbor:"2,keyasint"           json:"category"`
	Rank       int    `cbor:"3,keyasint,omitempty" json:"rank"`
	StartUs    int64  `cbor:"4,keyasint,omitempty" json:"start_us"`
	DurationUs int64  `cbor:"5,keyasint,omitempty" json:"duration_us"`
}
