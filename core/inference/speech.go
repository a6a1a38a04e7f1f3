package inference

// A Transcription asks a speech model for the text of a recording.
type Transcription struct {
	// Audio is the file as the client sent it.
	Audio []byte `cbor:"1,keyasint" json:"audio"`
	// Language is detected if it is empty. Translate asks for English.
	Language  string `cbor:"2,keyasint,omitempty" json:"language,omitempty"`
	Translate bool   `cbor:"3,keyasint,omitempty" json:"translate,omitempty"`
	// Prompt stands for what was said before, and guides spelling and style.
	Prompt string `cbor:"4,keyasint,omitempty" json:"prompt,omitempty"`
	// A Temperature of zero rises for a window whose text is repetitive or unlikely.
	Temperature float64 `cbor:"5,keyasint,omitempty" json:"temperature,omitempty"`
	// Words asks for the times of each word.
	Words bool `cbor:"6,keyasint,omitempty" json:"words,omitempty"`
}

// A Transcript is the text of one window of a recording. Its output's tokens say where the next window
// begins, so a retry repeats only the unfinished one.
type Transcript struct {
	Language string `cbor:"1,keyasint,omitempty" json:"language"`
	// DurationMs is that of the whole recording.
	DurationMs int       `cbor:"2,keyasint,omitempty" json:"duration_ms"`
	Segments   []Segment `cbor:"3,keyasint,omitempty" json:"segments,omitempty"`
}

// A Segment is a phrase, with times from the start of the recording.
type Segment struct {
	StartMs int     `cbor:"1,keyasint,omitempty" json:"start_ms"`
	EndMs   int     `cbor:"2,keyasint,omitempty" json:"end_ms"`
	Text    string  `cbor:"3,keyasint,omitempty" json:"text"`
	Tokens  []int32 `cbor:"4,keyasint,omitempty" json:"tokens"`
	Words   []Word  `cbor:"5,keyasint,omitempty" json:"words,omitempty"`
	// The rest describe its window. Seek is where that begins, in hundredths of a second.
	Seek             int     `cbor:"6,keyasint,omitempty"  json:"seek"`
	Temperature      float64 `cbor:"7,keyasint,omitempty"  json:"temperature"`
	AvgLogprob       float64 `cbor:"8,keyasint,omitempty"  json:"avg_logprob"`
	CompressionRatio float64 `cbor:"9,keyasint,omitempty"  json:"compression_ratio"`
	NoSpeechProb     float64 `cbor:"10,keyasint,omitempty" json:"no_speech_prob"`
}

// A Word is one of a segment's.
type Word struct {
	StartMs int    `cbor:"1,keyasint,omitempty" json:"start_ms"`
	EndMs   int    `cbor:"2,keyasint,omitempty" json:"end_ms"`
	Text    string `cbor:"3,keyasint,omitempty" json:"text"`
}
