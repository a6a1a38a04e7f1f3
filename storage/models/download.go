package models

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
)

const (
	copyBufferBytes = 256 << 10
	// The disk is set to work after so many bytes, while the next arrive, and not only at the end.
	flushBytes = 16 << 20
)

// A partial is a file being downloaded, and the hash of what it has so far.
type partial struct {
	want   file
	out    *os.File
	digest hash.Hash
	size   int64
	grown  chan struct{}
}

// An origin has use read bytes [from, to) of a file, or those from an earlier start.
type origin func(ctx context.Context, name string, from, to int64, use func(start int64, body io.Reader) error) error

var errWrongHash = errors.New("its content does not match its hash")

// download has complete finish a file's partial copy. It gives the file its name only when the hash
// is right and the content is durable. A file that has the name by then is a damaged one.
func download(ctx context.Context, f file, dir string, complete func(*partial) error) error {
	out, err := os.OpenFile(f.in(dir)+partialSuffix, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	p := &partial{want: f, out: out, digest: f.newDigest(), grown: make(chan struct{}, 1)}
	flushed := make(chan error)
	go func() {
		var err error // The system reports a failed write only once.
		for range p.grown {
			err = cmp.Or(err, out.Sync())
		}
		flushed <- err
	}()
	if p.size, err = hashAll(ctx, p.digest, out); err == nil {
		err = complete(p)
	}
	close(p.grown)
	if err = cmp.Or(err, <-flushed); err == nil {
		err = out.Sync()
	}
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.in(dir), f.in(dir)+damagedSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(out.Name(), f.in(dir))
}

// finish makes one try at the rest of the file. A copy that proves wrong is thrown away.
func (p *partial) finish(ctx context.Context, from origin) error {
	if p.size < p.want.Size {
		if err := from(ctx, p.want.Path, p.size, p.want.Size, p.receive); err != nil {
			return err
		}
	}
	if !p.want.matchesDigest(p.digest) {
		return errors.Join(errWrongHash, p.restart())
	}
	return nil
}

// receive appends a reply's body, or starts over if the server ignored the range.
func (p *partial) receive(start int64, body io.Reader) error {
	if start != p.size {
		if err := p.restart(); err != nil {
			return err
		}
		if start != 0 {
			return errWrongRange
		}
	}
	return copyExactly(p, body, p.want.Size-p.size)
}

func copyExactly(to io.Writer, from io.Reader, length int64) error {
	n, err := io.CopyBuffer(to, io.LimitReader(from, length), make([]byte, copyBufferBytes))
	if err == nil && n < length {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (p *partial) Write(data []byte) (int, error) {
	n, err := p.out.Write(data)
	p.digest.Write(data[:n])
	if p.size += int64(n); p.size%flushBytes < int64(n) {
		select {
		case p.grown <- struct{}{}:
		default:
		}
	}
	return n, err
}

func (p *partial) restart() error {
	p.digest, p.size = p.want.newDigest(), 0
	return p.out.Truncate(0)
}

func (f file) newDigest() hash.Hash {
	if len(f.Hash) == 2*sha256.Size {
		return sha256.New()
	}
	digest := sha1.New()
	digest.Write(fmt.Appendf(nil, "blob %d\x00", f.Size))
	return digest
}

func (f file) matchesDigest(digest hash.Hash) bool {
	return hex.EncodeToString(digest.Sum(nil)) == f.Hash
}

// hashesRight shows work all that it reads.
func (f file) hashesRight(ctx context.Context, path string, work io.Writer) (bool, error) {
	in, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = in.Close() }()
	digest := f.newDigest()
	_, err = hashAll(ctx, digest, io.TeeReader(in, work))
	return err == nil && f.matchesDigest(digest), err
}

// hashAll reads a file into a digest, in steps so that it can be cancelled.
func hashAll(ctx context.Context, digest hash.Hash, in io.Reader) (size int64, err error) {
	for ctx.Err() == nil {
		n, err := io.CopyN(digest, in, 16<<20)
		size += n
		if errors.Is(err, io.EOF) {
			return size, nil
		} else if err != nil {
			return size, err
		}
	}
	return size, context.Cause(ctx)
}
