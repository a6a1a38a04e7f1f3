package download

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"exo/storage/models/internal/layout"
	"exo/storage/models/internal/manifest"
)

func TestWithoutRetriesOnlyAResumedFileIsFetchedTwice(t *testing.T) {
	const content = "0123456789"
	f := manifest.File{Path: "model.safetensors", Size: int64(len(content)), Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
	for _, c := range []struct {
		partial, served string
		offsets         []int64
		want            error
	}{
		{"", content, []int64{0}, nil},
		{"012", content, []int64{3}, nil},
		{"xxx", content, []int64{3, 0}, nil},
		{"", "xxxxxxxxxx", []int64{0}, ErrWrongHash},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(f.In(dir)+layout.PartialSuffix, []byte(c.partial), 0o644); err != nil {
			t.Fatal(err)
		}
		var offsets []int64
		err := Task{File: f, Dir: dir, From: func(_ context.Context, _ string, from, to int64, use func(int64, io.Reader) error) error {
			offsets = append(offsets, from)
			return use(from, strings.NewReader(c.served[from:to]))
		}}.Run(t.Context())
		got, _ := os.ReadFile(f.In(dir))
		if !errors.Is(err, c.want) || !slices.Equal(offsets, c.offsets) || (string(got) == content) != (c.want == nil) {
			t.Errorf("%+v: read from %v, wrote %q, and returned %v", c, offsets, got, err)
		}
	}
}
