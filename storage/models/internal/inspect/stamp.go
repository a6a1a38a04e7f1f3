package inspect

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"exo/storage/models/internal/manifest"
)

// These are permanent, since nodes of all releases must give the same weights the same stamp.
const (
	stampSamples = 256
	sampleBytes  = 512
)

// Stamp fingerprints the weights: the files' names and sizes, and samples from the middle of evenly spread
// tensors. Samples suffice because training changes a whole tensor, and a full hash would take minutes.
func Stamp(src Source) (string, error) {
	weights, err := findWeights(src)
	if err != nil {
		return "", err
	}
	digests, err := readAll(src, weights, func(src Source, f manifest.File) ([]byte, error) {
		return sampleFile(src, f, max(stampSamples/len(weights), 2))
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(slices.Concat(digests...))), nil
}

func sampleFile(src Source, f manifest.File, samples int) ([]byte, error) {
	header, err := readHeader(src, f)
	if err != nil {
		return nil, err
	}
	tensors, err := parseTensors(src, f, header)
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	fmt.Fprintln(digest, f.Path, f.Size)
	names := slices.Sorted(maps.Keys(tensors))
	samples = min(samples, len(names))
	for i := range samples {
		t := tensors[names[i*len(names)/samples]]
		if length := min(t.size(), sampleBytes); length > 0 {
			sample, err := src.ReadAt(f.Path, int64(len(header))+t.Offsets[0]+(t.size()-length)/2, length)
			if err != nil {
				return nil, err
			}
			digest.Write(sample)
		}
	}
	return digest.Sum(nil), nil
}
