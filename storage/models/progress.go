package models

import (
	"slices"
	"time"

	"exo/core/cluster"
	"exo/core/codec"
	"exo/storage/models/internal/manifest"
)

const (
	progressEvery = 200 * time.Millisecond
	// speedSamples makes the speed an average over about three seconds.
	speedSamples = 16
)

// Watch reports the download's progress whenever it changes. stop makes a last report.
func (t *Transfer) Watch(report func(cluster.Download)) (stop func()) {
	last := cluster.Download{Model: t.id, Dir: t.Dir, Total: manifest.TotalSize(t.manifest.Files), Files: len(t.Files)}
	for _, f := range t.manifest.Files {
		last.Each = append(last.Each, cluster.FileProgress{Path: f.Path, Size: f.Size, Resumed: f.Size})
	}
	meters := make([]rateMeter, len(last.Each))
	update := func() {
		next := last
		next.Each, next.Done, next.Resumed, next.FilesDone, next.BytesPerSecond = slices.Clone(last.Each), 0, 0, 0, 0
		for i, f := range t.manifest.Files {
			p := &next.Each[i]
			var whole bool
			if p.Done, whole = t.folder.Present(f); whole {
				next.FilesDone++
			}
			p.Resumed = min(p.Resumed, p.Done) // A resumed partial copy may have been discarded.
			p.BytesPerSecond = meters[i].observe(time.Now(), p.Done)
			next.Done, next.Resumed, next.BytesPerSecond = next.Done+p.Done, next.Resumed+p.Resumed, next.BytesPerSecond+p.BytesPerSecond
		}
		if !codec.Equal(next, last) {
			last = next
			report(next)
		}
	}
	update()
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

// A rateMeter turns recent counts of bytes into a speed.
type rateMeter struct{ samples []sample }

type sample struct {
	at    time.Time
	bytes int64
}

func (s *rateMeter) observe(now time.Time, bytes int64) (perSecond int64) {
	if n := len(s.samples); n > 0 && bytes < s.samples[n-1].bytes {
		s.samples = nil // The file restarted, so earlier samples are invalid.
	}
	s.samples = append(s.samples, sample{now, bytes})
	s.samples = s.samples[max(0, len(s.samples)-speedSamples):]
	oldest := s.samples[0]
	if !now.After(oldest.at) {
		return 0
	}
	return int64(float64(bytes-oldest.bytes) / now.Sub(oldest.at).Seconds())
}
