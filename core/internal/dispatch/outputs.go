package dispatch

import (
	"time"

	"exo/core/inference"
	"exo/core/wire"
)

const (
	// outputBytesPerSecond is the slowest link on which a large output arrives before it would be resent.
	outputBytesPerSecond = 1 << 20
	// resentBytes keeps a retransmission well below the message limit.
	resentBytes = wire.MaxMessageBytes / 4
	// A token's id, and what surrounds its text and its log probability, take up to this much in a message.
	tokenBytes, logprobBytes = 5, 16
)

// outputBytes returns about how many bytes an output takes in a message, if it is large.
func outputBytes(output inference.Output) int {
	bytes := len(output.Text) + logprobsBytes(output.Echo) + logprobsBytes(output.Logprobs)
	if output.Image != nil {
		bytes += len(output.Image.Data)
	}
	if finish := output.Finish; finish != nil {
		bytes += tokenBytes * len(finish.Tokens)
		for _, piece := range finish.Pieces {
			bytes += 1 + len(piece)
		}
		for _, vector := range finish.Embeddings {
			bytes += len(vector)
		}
	}
	return bytes
}

func logprobsBytes(tokens []inference.Logprob) (bytes int) {
	for _, token := range tokens {
		bytes += logprobBytes + len(token.Bytes) + logprobsBytes(token.Top)
	}
	return bytes
}

// transit is how long some outputs may take to arrive, beyond the time for any message.
func transit(outputs []inference.Output) time.Duration {
	bytes := 0
	for _, output := range outputs {
		bytes += outputBytes(output)
	}
	return time.Duration(bytes) * time.Second / outputBytesPerSecond
}

// capToMessage returns as many outputs as fit one message. The rest are resent later.
func capToMessage(outputs []inference.Output) []inference.Output {
	bytes := 0
	for i, output := range outputs {
		if bytes += outputBytes(output); bytes >= resentBytes {
			return outputs[:i+1]
		}
	}
	return outputs
}
