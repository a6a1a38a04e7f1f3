package openai

import (
	"net/http"
	"time"

	"exo/core/wire"
	"exo/http/internal/jsonio"
	"exo/http/internal/sse"
)

// verdictTime is how long a stream's status is held back. A runner accepts or rejects a job as soon
// as it gets it, so only a request that has to wait can see its error arrive inside a 200.
const verdictTime = 5 * time.Second

// stream sends the answer as server-sent events. With separateUsage, the usage has a chunk of its
// own, as OpenAI's stream_options ask; otherwise it is on the last one.
func (a answer) stream(w http.ResponseWriter, separateUsage bool) {
	events := sse.New(w)
	quiet := time.NewTimer(verdictTime)
	defer quiet.Stop()
	role := "assistant"
	for events.Err() == nil {
		select {
		case <-quiet.C:
			events.KeepAlive()
		case output := <-a.outputs:
			err := a.failure(output)
			switch {
			case err != nil && !events.Begun():
				writeError(w, err)
				return
			case err != nil:
				events.Data(jsonio.Marshal(errorBody(jsonio.AsProblem(err))))
				events.Data([]byte("[DONE]"))
				return
			case output.Prefill != nil && !output.Advances():
				events.Comment("prefill_progress", jsonio.Marshal(prefillProgress(a.head.Model, output.Prefill)))
			case output.Text != "" || len(output.Logprobs) > 0 || role != "":
				events.Data(a.chunk(nil, choice{Delta: &message{Role: role, Content: output.Text}, Logprobs: a.logprobsOf(output.Logprobs)}))
				role = ""
			case output.Finish == nil:
				continue // Nothing was sent, so the silence goes on.
			}
			if output.Finish != nil {
				a.finish(events, output.Finish, separateUsage)
				return
			}
		}
		quiet.Reset(sse.KeepAliveInterval)
	}
}

func (a answer) finish(events *sse.Stream, finish *wire.Finish, separateUsage bool) {
	last := choice{Delta: &message{}, FinishReason: &finish.Reason}
	if separateUsage {
		events.Data(a.chunk(nil, last))
		events.Data(a.chunk(usageOf(finish)))
	} else {
		events.Data(a.chunk(usageOf(finish), last))
	}
	events.Comment("generation_stats", jsonio.Marshal(generationStats(finish)))
	events.Data([]byte("[DONE]"))
}

func (a answer) chunk(usage jsonio.Object, choices ...choice) []byte {
	chunk := a.head
	chunk.Object, chunk.Usage, chunk.Choices = "chat.completion.chunk", usage, append([]choice{}, choices...)
	return jsonio.Marshal(chunk)
}
