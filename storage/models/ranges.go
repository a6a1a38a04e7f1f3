package models

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
)

const (
	parallelRanges = 4
	// gapsSuffix names the record of what a partial file still lacks, if it is not filled from the front.
	gapsSuffix = ".gaps" + partialSuffix
)

// A gap is bytes [From, To) of a file.
type gap struct{ From, To int64 }

type gaps [parallelRanges]gap

func (g gaps) bytes() (total int64) {
	for _, gap := range g {
		total += gap.To - gap.From
	}
	return total
}

// readGaps need not be right after a power cut: the file's hash has the last word.
func readGaps(f file, dir string) (g gaps, ok bool) {
	data, err := os.ReadFile(f.in(dir) + gapsSuffix)
	if err == nil {
		_, err = binary.Decode(data, binary.LittleEndian, &g)
	}
	return g, err == nil && !slices.ContainsFunc(g[:], func(g gap) bool { return g.From < 0 || g.From > g.To || g.To > f.Size })
}

// cutIntoRanges divides the rest of a file into gaps, if each would have at least so many bytes.
func cutIntoRanges(f file, dir string, least int64) error {
	have, _ := sizeOf(f.in(dir) + partialSuffix)
	if _, cut := readGaps(f, dir); cut || f.Size-have < parallelRanges*least {
		return nil
	}
	var g gaps
	for i := range int64(parallelRanges) {
		g[i] = gap{have + (f.Size-have)*i/parallelRanges, have + (f.Size-have)*(i+1)/parallelRanges}
	}
	data, err := binary.Append(nil, binary.LittleEndian, g)
	return cmp.Or(err, os.WriteFile(f.in(dir)+gapsSuffix, data, 0o644))
}

var errNoRanges = errors.New("the server ignores ranges")

// fillGaps fetches a partial file's gaps, if it has any, all at once. insist repeats a try as it sees fit.
func fillGaps(ctx context.Context, f file, dir string, from origin, insist func(try func() (progressed bool, err error)) error) error {
	g, ok := readGaps(f, dir)
	if !ok {
		return nil
	}
	out, err := os.OpenFile(f.in(dir)+partialSuffix, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = out.Close() }() // It is synced and checked before it gets its name.
	record, err := os.OpenFile(f.in(dir)+gapsSuffix, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = record.Close() }()
	var fillers []*filler
	for i, gap := range g {
		if gap.From < gap.To {
			fillers = append(fillers, &filler{gap, out, record, int64(i * binary.Size(gap))})
		}
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	inParallel(fillers, parallelRanges, func(w *filler) {
		if err := insist(func() (bool, error) {
			before := w.From
			err := from(ctx, f.Path, w.From, w.To, func(start int64, body io.Reader) error {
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
		}); err != nil {
			fail(err)
		}
	})
	if err = context.Cause(ctx); errors.Is(err, errNoRanges) {
		err = out.Truncate(0)
	}
	if err != nil {
		return err
	}
	return os.Remove(record.Name())
}

// A filler writes into a gap, and keeps the record of it up to date.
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
