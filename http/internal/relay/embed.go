package relay

import (
	"context"
	"encoding/binary"
	"errors"
	"math"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

// These keep jobs small. A job's texts and its vectors each travel as one message, which delays other
// callers' messages.
const (
	textsPerJob = 64
	bytesPerJob = 64 << 10
)

// An Embedding asks for vectors.
type Embedding struct {
	Texts    []string
	Truncate bool
	// Dimensions, if set, shortens each vector, which is then normalized again.
	Dimensions *int
}

// Embed adds the texts to a request that has no prompts, and runs it. It returns a vector for each text,
// and the total token count.
func (r *Relay) Embed(ctx context.Context, request Request, e Embedding) (vectors [][]float32, tokens int, err error) {
	if err := jsonio.Within("dimensions", e.Dimensions, 1, math.MaxInt32); err != nil {
		return nil, 0, err
	}
	for _, texts := range splitTexts(e.Texts) {
		request.Prompts = append(request.Prompts, inference.Prompt{Task: inference.Embed, Texts: texts, Truncate: e.Truncate})
	}
	answers := make(Answers, len(request.Prompts))
	if err := r.Run(ctx, request, answers); err != nil {
		return nil, 0, err
	}
	for i := range answers {
		tokens += answers[i].Finish.PromptTokens
		for _, data := range answers[i].Finish.Embeddings {
			vector, err := readVector(data, e.Dimensions)
			if err != nil {
				return nil, 0, err
			}
			vectors = append(vectors, vector)
		}
	}
	return vectors, tokens, nil
}

// splitTexts groups texts into jobs. A text longer than bytesPerJob gets a job of its own.
func splitTexts(texts []string) (jobs [][]string) {
	for len(texts) > 0 {
		count, bytes := 1, len(texts[0])
		for ; count < min(len(texts), textsPerJob) && bytes+len(texts[count]) <= bytesPerJob; count++ {
			bytes += len(texts[count])
		}
		jobs, texts = append(jobs, texts[:count]), texts[count:]
	}
	return jobs
}

func readVector(data []byte, dimensions *int) ([]float32, error) {
	vector := make([]float32, len(data)/4)
	_, _ = binary.Decode(data, binary.LittleEndian, vector) // The vector is sized by the data.
	if norm := length(vector); math.IsNaN(norm) || math.IsInf(norm, 0) {
		return nil, errors.New("the model made a vector that is not finite")
	}
	if err := jsonio.Within("dimensions", dimensions, 1, len(vector)); err != nil || dimensions == nil {
		return vector, err
	}
	return Normalize(vector[:*dimensions]), nil
}

// Normalize scales a vector to length 1, in place.
func Normalize(vector []float32) []float32 {
	if norm := length(vector); norm > 0 {
		for i, x := range vector {
			vector[i] = float32(float64(x) / norm)
		}
	}
	return vector
}

func length(vector []float32) float64 {
	var squares float64
	for _, x := range vector {
		squares += float64(x) * float64(x)
	}
	return math.Sqrt(squares)
}
