package relay

import (
	"bytes"
	"encoding/json"
	"net/http"

	"exo/http/internal/jsonio"
	"exo/http/internal/push"
)

const (
	// heldNumbers bounds the vectors that wait for a reply's end, to 64 MiB. Until they reach it, an error can
	// still have its own status.
	heldNumbers = 16 << 20
	writeBytes  = 256 << 10
)

// A VectorList writes a JSON object with a list of vectors, which may be larger than memory.
type VectorList struct {
	w      http.ResponseWriter
	out    *push.Writer
	encode func(index int, vector []float32) any
	text   bytes.Buffer
	held   [][]float32
	// numbers counts those of all vectors so far, and encoded the vectors that are in the text.
	numbers, encoded int
}

// NewVectorList returns a reply that has the list under a key, with each vector as encode gives it.
func NewVectorList(w http.ResponseWriter, key string, encode func(index int, vector []float32) any) *VectorList {
	l := &VectorList{w: w, out: push.New(w, "application/json"), encode: encode}
	l.text.WriteString(`{"` + key + `":[`)
	return l
}

// Add appends a vector.
func (l *VectorList) Add(vector []float32) error {
	l.held, l.numbers = append(l.held, vector), l.numbers+cap(vector)
	if l.numbers >= heldNumbers {
		l.encodeHeld()
	}
	return l.out.Err()
}

// End completes the object with more fields, of which there must be some. It returns err if nothing has been
// sent. After that, an error leaves the JSON unfinished, so that no client takes a part for the whole.
func (l *VectorList) End(fields jsonio.Object, err error) error {
	if err != nil && !l.out.Begun() {
		return err
	} else if err != nil {
		l.out.Printf("\n%s\n", jsonio.Marshal(jsonio.Object{"error": err.Error()}))
		return nil
	}
	l.encodeHeld()
	l.text.WriteString("],")
	l.text.Write(jsonio.Marshal(fields)[1:])
	if l.out.Begun() {
		l.out.Printf("%s\n", l.text.Bytes())
	} else { // Unlike a stream, this keeps the connection for the client's next query.
		jsonio.Write(l.w, http.StatusOK, json.RawMessage(l.text.Bytes()))
	}
	return nil
}

func (l *VectorList) encodeHeld() {
	for _, vector := range l.held {
		if l.encoded > 0 {
			l.text.WriteByte(',')
		}
		l.text.Write(jsonio.Marshal(l.encode(l.encoded, vector)))
		if l.encoded++; l.text.Len() >= writeBytes {
			l.out.Printf("%s", l.text.Bytes())
			l.text.Reset()
		}
	}
	l.held = nil
}
