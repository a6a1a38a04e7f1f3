package models

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"
)

const (
	// maxServed bounds the questions that are answered at once, and with them the memory that they take.
	maxServed = 8
	// So many spaces are sent before a disk counts as hung.
	spacesPerStall = 9
)

// progress counts the bytes that are written to it.
type progress struct{ atomic.Int64 }

func (p *progress) Write(data []byte) (int, error) {
	p.Add(int64(len(data)))
	return len(data), nil
}

// An answer is a reply, and the bytes that follow it.
type answer struct {
	head reply
	body io.Reader
}

func refuse(err error) answer { return answer{head: reply{Err: err.Error()}} }

// Serve answers a [Peer]'s question. It gives out nothing but the files of models in its roots.
func (s *Store) Serve(ctx context.Context, text []byte, to io.Writer) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A read from a hung disk cannot be interrupted, so it is left behind, and keeps its turn.
	var watched atomic.Pointer[progress]
	watched.Store(&s.served)
	answers := make(chan answer, 1)
	go func() {
		select {
		case s.serving <- struct{}{}:
			defer func() { <-s.serving }()
		case <-ctx.Done():
			return
		}
		var own progress
		watched.Store(&own)
		a, in := s.prepare(ctx, text, io.MultiWriter(&own, &s.served))
		answers <- a
		if <-ctx.Done(); in != nil {
			_ = in.Close()
		}
	}()
	a := s.await(ctx, answers, func() int64 { return watched.Load().Load() }, to)
	// The peer notices by itself if the reply breaks off.
	if data, err := json.Marshal(a.head); err == nil {
		if _, err := io.MultiWriter(to, &s.served).Write(data); err == nil && a.body != nil {
			_, _ = io.CopyBuffer(io.MultiWriter(to, &s.served), a.body, make([]byte, copyBufferBytes))
		}
	}
}

// await sends spaces, which keep a peer from taking a wait for a stall, while the work advances.
func (s *Store) await(ctx context.Context, answers <-chan answer, done func() int64, to io.Writer) answer {
	for last, idle := done(), 0; idle < spacesPerStall; idle++ {
		select {
		case a := <-answers:
			return a
		case <-ctx.Done():
			return refuse(ctx.Err())
		case <-time.After(s.diskStallLimit / spacesPerStall):
			_, _ = to.Write([]byte{' '})
		}
		if now := done(); now != last {
			last, idle = now, -1
		}
	}
	return refuse(fmt.Errorf("its disk has given nothing for %v", s.diskStallLimit))
}

// prepare does the work before a reply, and shows work all that it reads. The caller closes the file.
func (s *Store) prepare(ctx context.Context, text []byte, work io.Writer) (a answer, in *os.File) {
	var q question
	err := json.Unmarshal(text, &q)
	if err == nil && q.Path == "" {
		a.head.Listing, err = s.listingFor(ctx, q, work)
	} else if err == nil {
		in, err = s.fileFor(ctx, q, work)
		a.body = io.NewSectionReader(in, q.From, q.To-q.From)
	}
	if err == nil && in != nil && q.AsIs {
		a.head.AsIs, err = s.describeAsIs(ctx, in, work)
	}
	if err != nil {
		return refuse(err), in
	}
	return a, in
}
