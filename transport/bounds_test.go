package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"exo/core/wire"
)

// headerOnly sends a frame's header and nothing more, and records the size of the reader's buffer.
type headerOnly struct {
	size, offered int
	sent          bool
}

func (h *headerOnly) Read(p []byte) (int, error) {
	if h.sent {
		h.offered = cap(p)
		return 0, io.EOF
	}
	h.sent = true
	return copy(p, binary.BigEndian.AppendUint32(nil, uint32(h.size))), nil
}

func TestAFrameHeaderAloneAllocatesLittle(t *testing.T) {
	largest := &headerOnly{size: wire.MaxMessageBytes}
	if _, err := readFrame(largest); !errors.Is(err, io.ErrUnexpectedEOF) || largest.offered > 2*firstReadBytes {
		t.Errorf("allocated %d bytes, and returned %v", largest.offered, err)
	}
	tooLarge := &headerOnly{size: wire.MaxMessageBytes + 1}
	if _, err := readFrame(tooLarge); err == nil || tooLarge.offered != 0 {
		t.Errorf("allocated %d bytes, and returned %v", tooLarge.offered, err)
	}
}

func TestAStreamIsBoundedInBytesAndMessages(t *testing.T) {
	l := newPriorityStream(streamLimit{messages: 2, bytes: 10})
	for _, step := range []struct {
		size int
		fits bool
	}{{6, true}, {5, false}, {3, true}, {1, false}} {
		if l.offer(make([]byte, step.size)) != step.fits {
			t.Errorf("offering %d bytes: want %v", step.size, step.fits)
		}
	}
}

func TestProblemsAreBoundedAndExpire(t *testing.T) {
	var logged bytes.Buffer
	problems, now := newProblemList(slog.New(slog.NewTextHandler(&logged, nil))), time.Now()
	for i := range 4 * maxProblems {
		problems.report(now, Problem{Addr: strconv.Itoa(i % (2 * maxProblems))})
	}
	if kept, lines := len(problems.current(now)), bytes.Count(logged.Bytes(), []byte("\n")); kept != maxProblems || lines != maxProblems {
		t.Errorf("kept %d and logged %d, want %d", kept, lines, maxProblems)
	}
	problems.report(now.Add(problemTTL), Problem{Addr: "1"})
	if left := problems.current(now.Add(problemTTL + time.Second)); len(left) != 1 {
		t.Errorf("left %v, want the one that recurred", left)
	}
}
