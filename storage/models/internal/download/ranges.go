package download

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

// ParallelRanges is the number of ranges into which a large file is cut.
const ParallelRanges = 4

// A gap is bytes [From, To) of a file.
type gap struct{ From, To int64 }

type gaps [ParallelRanges]gap

func (g gaps) bytes() (total int64) {
	for _, gap := range g {
		total += gap.To - gap.From
	}
	return total
}

// readGaps may be wrong after a power cut. The final hash check catches that.
func readGaps(f manifest.File, dir string) (g gaps, ok bool) {
	data, err := os.ReadFile(f.In(dir) + layout.GapsSuffix)
	if err == nil {
		_, err = binary.Decode(data, binary.LittleEndian, &g)
	}
	return g, err == nil && !slices.ContainsFunc(g[:], func(g gap) bool { return g.From < 0 || g.From > g.To || g.To > f.Size })
}

// splitIntoRanges divides the rest of a file into gaps, if each would have at least the given size.
func splitIntoRanges(f manifest.File, dir string, least int64) error {
	have := partialSize(f, dir)
	if _, cut := readGaps(f, dir); cut || f.Size-have < ParallelRanges*least {
		return nil
	}
	var g gaps
	for i := range int64(ParallelRanges) {
		g[i] = gap{have + (f.Size-have)*i/ParallelRanges, have + (f.Size-have)*(i+1)/ParallelRanges}
	}
	data, err := binary.Append(nil, binary.LittleEndian, g)
	return cmp.Or(err, os.WriteFile(f.In(dir)+layout.GapsSuffix, data, 0o644))
}

var errNoRanges = errors.New("the server ignores ranges")

// fillGaps fetches a partial file's gaps, if it has any, concurrently.
func (t Task) fillGaps(ctx context.Context) error {
	f, dir := t.File, t.Dir
	g, ok := readGaps(f, dir)
	if !ok {
		return nil
	}
	out, err := os.OpenFile(f.In(dir)+layout.PartialSuffix, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = out.Close() }() // It is synced and checked before it gets its name.
	record, err := os.OpenFile(f.In(dir)+layout.GapsSuffix, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = record.Close() }()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var fillers sync.WaitGroup
	for i, gap := range g {
		if gap.From == gap.To {
			continue
		}
		w := &filler{gap, out, record, int64(i * binary.Size(gap))}
		try := func() (bool, error) {
			before := w.From
			err := t.From(ctx, f.Path, w.From, w.To, func(start int64, body io.Reader) error {
				if start != w.From {
					fail(errNoRanges)
					return nil
				}
				return copyExactly(w, body, w.To-w.From)
			})
			if ctx.Err() != nil {
				return false, nil // The cause is known already.
			}
			return w.From > before, err
		}
		fillers.Go(func() {
			if err := t.retry(try); err != nil {
				fail(err)
			}
		})
	}
	fillers.Wait()
	if err = context.Cause(ctx); errors.Is(err, errNoRanges) {
		err = out.Truncate(0)
	}
	if err != nil {
		return err
	}
	return os.Remove(record.Name())
}

// A filler writes into a gap, and updates the gap's record.
type filler struct {
	gap
	out, record *os.File
	recordedAt  int64
}

func (w *filler) Write(data []byte) (int, error) {
	n, err := w.out.WriteAt(data, w.From)
	w.From += int64(n)
	_, recordErr := w.record.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(w.From)), w.recordedAt)
	return n, cmp.Or(err, recordErr)
}

// PartialBytes returns how many bytes of a file have been downloaded so far.
func PartialBytes(f manifest.File, dir string) int64 {
	if f.IsPiece() {
		return readPieceProgress(f, dir).Written
	}
	if gaps, ok := readGaps(f, dir); ok {
		return f.Size - gaps.bytes()
	}
	if size := partialSize(f, dir); size <= f.Size {
		return size
	}
	return 0
}

func partialSize(f manifest.File, dir string) int64 {
	size, _ := manifest.File{Path: f.Path + layout.PartialSuffix}.SizeIn(dir)
	return size
}
