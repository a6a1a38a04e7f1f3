package manifest

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
)

// NewDigest returns an empty hash of the kind that the file is listed with.
func (f File) NewDigest() hash.Hash {
	if len(f.Hash) == 2*sha256.Size {
		return sha256.New()
	}
	digest := sha1.New()
	digest.Write(fmt.Appendf(nil, "blob %d\x00", f.Size))
	return digest
}

// MatchesDigest reports whether a digest of the content equals the listed hash.
func (f File) MatchesDigest(digest hash.Hash) bool {
	return hex.EncodeToString(digest.Sum(nil)) == f.Hash
}

// MatchesHash hashes the file at path and compares. It copies what it reads to progress.
func (f File) MatchesHash(ctx context.Context, path string, progress io.Writer) (bool, error) {
	in, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = in.Close() }()
	digest := f.NewDigest()
	_, err = HashAll(ctx, digest, io.TeeReader(in, progress))
	return err == nil && f.MatchesDigest(digest), err
}

// HashAll reads a file into a digest, in steps so that it can be cancelled.
func HashAll(ctx context.Context, digest hash.Hash, in io.Reader) (size int64, err error) {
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
