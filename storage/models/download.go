package models

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
)

const copyBufferBytes = 256 << 10

// A partial is a file being downloaded, and the hash of what it has so far.
type partial struct {
	want   file
	out    *os.File
	digest hash.Hash
	size   int64
}

// download fetches one file, going on from its partial copy. It gives the file its name only when
// the hash is right and the content is durable.
func (r *repo) download(ctx context.Context, f file, dir string) error {
	if err := os.MkdirAll(filepath.Dir(f.in(dir)), 0o755); err != nil {
		return err
	}
	out, err := os.OpenFile(f.in(dir)+partialSuffix, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	p := &partial{want: f, out: out, digest: f.newDigest()}
	if p.size, err = hashAll(ctx, p.digest, out); err == nil {
		err = r.complete(ctx, p)
	}
	if err == nil {
		err = out.Sync()
	}
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), f.in(dir))
}

func (r *repo) complete(ctx context.Context, p *partial) error {
	// Only passing the furthest point so far is progress, so starting over cannot go on for ever.
	furthest := min(p.size, p.want.Size)
	return r.hub.retry(ctx, fileTries, func() (progressed bool, err error) {
		if p.size < p.want.Size {
			byteRange := ""
			if p.size > 0 {
				byteRange = fmt.Sprintf("%d-", p.size)
			}
			err = r.requestFile(ctx, p.want.Path, byteRange, p.receive)
		}
		progressed, furthest = p.size > furthest, max(p.size, furthest)
		if err == nil && !p.want.matchesDigest(p.digest) {
			err = errors.Join(errors.New("its content does not match the hub's hash"), p.restart())
		}
		return progressed, err
	})
}

// receive appends a reply's body, or starts over if the server ignored the range.
func (p *partial) receive(reply *http.Response) error {
	start, err := startOf(reply)
	if err != nil {
		return err
	}
	if start != p.size {
		if err := p.restart(); err != nil {
			return err
		}
		if start != 0 {
			return errWrongRange
		}
	}
	if _, err := io.CopyBuffer(p, io.LimitReader(reply.Body, p.want.Size-p.size), make([]byte, copyBufferBytes)); err != nil {
		return err
	}
	if p.size < p.want.Size {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (p *partial) Write(data []byte) (int, error) {
	n, err := p.out.Write(data)
	p.digest.Write(data[:n])
	p.size += int64(n)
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

func (f file) matchesContent(ctx context.Context, path string) bool {
	in, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = in.Close() }()
	digest := f.newDigest()
	_, err = hashAll(ctx, digest, in)
	return err == nil && f.matchesDigest(digest)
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
