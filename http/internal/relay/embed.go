package relay

import (
	"context"
	"encoding/binary"
	"errors"
	"math"

	"exo/core/inference"
	"exo/http/internal/jsonio"
)

// An Embedding asks for vectors.
type Embedding struct {
	// Prompt has all the texts.
	Prompt inference.Prompt
	// Dimensions, if set, shortens each vector, which is then normalized again.
	Dimensions *int
	// Each gets the vectors, in order. An error ends the request.
	Each func(vector []float32) error
}

// Embed adds the texts to a request that has no prompts, and runs it. It returns their token count.
func (r *Relay) Embed(ctx context.Context, request Request, e Embedding) (tokens int, err error) {
	if err := jsonio.Within("dimensions", e.Dimensions, 1, math.MaxInt32); err != nil {
		return 0, err
	}
	e.Prompt.Task = inference.Embed
	request.Prompts = SplitTexts(e.Prompt)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	reply := &embedded{Embedding: e, fail: cancel, early: map[int]*inference.Finish{}}
	if err := r.Run(ctx, request, reply); err != nil {
		return 0, err
	}
	return reply.tokens, reply.err
}

// embedded puts the jobs' vectors back in order.
type embedded struct {
	Embedding
	early        map[int]*inference.Finish
	next, tokens int
	fail         context.CancelCauseFunc
	err          error
}

func (e *embedded) Take(index int, output *inference.Output) {
	if output.Finish != nil {
		e.early[index] = output.Finish
	}
	for ; e.early[e.next] != nil && e.err == nil; e.next++ {
		if e.err = e.pass(e.early[e.next]); e.err != nil {
			e.fail(e.err)
		}
		delete(e.early, e.next)
	}
}

func (e *embedded) pass(finish *inference.Finish) error {
	e.tokens += finish.PromptTokens
	for _, data := range finish.Embeddings {
		vector, err := readVector(data, e.Dimensions)
		if err == nil {
			err = e.Each(vector)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
