package models

import (
	"time"

	"exo/core/wire"
)

const (
	progressEvery = 200 * time.Millisecond
	// speedSamples makes the speed an average over about three seconds.
	speedSamples = 16
)

// watchProgress reports each change in a download, until stop has reported the last one.
// It looks at the disk, so it is just as true while another process does the downloading.
func watchProgress(r *repo, dir string, report func(wire.Download)) (stop func()) {
	last := wire.Download{Model: r.id, Dir: dir, Total: totalSize(r.files), Files: len(r.files)}
	last.Done, last.FilesDone = onDisk(dir, r.files)
	last.Resumed = last.Done
	report(last)

	var meter speedometer
	meter.observe(time.Now(), last.Done)
	update := func() {
		next := last
		next.Done, next.FilesDone = onDisk(dir, r.files)
		next.Resumed = min(next.Resumed, next.Done) // What was there may have proved useless.
		next.BytesPerSecond = meter.observe(time.Now(), next.Done)
		if next != last {
			last = next
			report(next)
		}
	}
	quit := make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(progressEvery):
				update()
			case <-quit:
				return
			}
		}
	}()
	return func() {
		quit <- struct{}{}
		update()
	}
}

// A speedometer turns recent counts of bytes into a speed.
type speedometer struct{ samples []sample }

type sample struct {
	at    time.Time
	bytes int64
}

func (s *speedometer) observe(now time.Time, bytes int64) (perSecond int64) {
	if n := len(s.samples); n > 0 && bytes < s.samples[n-1].bytes {
		s.samples = nil // A file was thrown away, so earlier counts do not compare.
	}
	s.samples = append(s.samples, sample{now, bytes})
	s.samples = s.samples[max(0, len(s.samples)-speedSamples):]
	oldest := s.samples[0]
	if !now.After(oldest.at) {
		return 0
	}
	return int64(float64(bytes-oldest.bytes) / now.Sub(oldest.at).Seconds())
}
