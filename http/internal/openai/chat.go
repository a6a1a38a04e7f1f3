package openai

import (
	"net/http"
	"slices"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
	"exo/http/internal/sse"
)

var chatFields = map[string]string{"schema": "response_format"}

// A chat is a request that has been checked and translated.
type chat struct {
	*chatRequest
	request relay.Request
	tools   *toolSet
}

func (api api) chat(w http.ResponseWriter, r *http.Request, request chatRequest) error {
	c, err := request.translate()
	if err != nil {
		return err
	}
	if c.Stream {
		return api.streamChat(w, r, c)
	}
	answers := make(relay.Answers, len(c.request.Prompts))
	if err := api.relay.Run(r.Context(), c.request, answers); err != nil {
		return err
	}
	jsonio.Write(w, http.StatusOK, c.reply(answers))
	return nil
}

func (c chat) reply(answers relay.Answers) completion {
	reply, used := newCompletion("chat.completion", c.request), usageTotals{choicesEach: len(answers)}
	for i := range answers {
		a := &answers[i]
		message := c.message(a.Reasoning.String(), a.Text.String(), c.wholeCalls(a.Calls))
		message["role"] = "assistant"
		reply.Choices = append(reply.Choices, object{
			"index": i, "message": message, "logprobs": c.logprobs(a.Logprobs), "finish_reason": finishReason(a.Finish, len(a.Calls)),
		})
		used.add(i, a.Finish)
	}
	reply.Usage = used.usage()
	return reply
}

// message builds a whole message, or a delta.
func (chat) message(reasoning, text string, calls []object) object {
	message := object{"content": text}
	if reasoning != "" {
		message["reasoning_content"] = reasoning
	}
	if len(calls) > 0 {
		message["tool_calls"], message["content"] = calls, jsonio.OrNull(text)
	}
	return message
}

func (c chat) wholeCalls(calls []inference.ToolCall) (list []object) {
	for _, call := range calls {
		list = append(list, c.toolCall(call))
	}
	return list
}

func (c chat) toolCall(call inference.ToolCall) object {
	if c.tools.origins[call.Name].Kind == customTool {
		return object{"id": relay.NewID("call_"), "type": customTool, "custom": object{"name": call.Name, "input": customInput(call.Arguments)}}
	}
	return object{"id": relay.NewID("call_"), "type": functionTool, "function": object{"name": call.Name, "arguments": call.Arguments}}
}

func (c chat) logprobs(tokens []inference.Logprob) object {
	if !c.Logprobs {
		return nil
	}
	return object{"content": relay.Logprobs(tokens), "refusal": nil}
}

func finishReason(finish *inference.Finish, calls int) string {
	if relay.EndsInCalls(finish, calls) {
		return "tool_calls"
	}
	return string(finish.Reason)
}

type chatStream struct {
	choiceStream
	chat chat
	sent []sentChoice
}

type sentChoice struct {
	opened bool
	calls  int
	// custom is the open call of a custom tool. It is sent whole: half of a free text would look complete.
	custom *inference.ToolCall
}

// callDeltas returns the entries of tool_calls for an output.
func (s *chatStream) callDeltas(choice *sentChoice, output *inference.Output) (list []object) {
	calls := output.Calls
	if more, held := output.More, choice.custom; more != nil && held != nil {
		calls = slices.Insert(slices.Clone(calls), 0, inference.ToolCall{Name: held.Name, Arguments: held.Arguments + more.Arguments, Open: more.Open})
		choice.custom = nil
	} else if more != nil && more.Arguments != "" {
		list = append(list, object{"index": choice.calls - 1, "function": object{"arguments": more.Arguments}})
	}
	for _, call := range calls {
		if call.Open && s.chat.tools.origins[call.Name].Kind == customTool {
			choice.custom = &call
			continue
		}
		entry := s.chat.toolCall(call)
		entry["index"] = choice.calls
		list, choice.calls = append(list, entry), choice.calls+1
	}
	return list
}

func (api api) streamChat(w http.ResponseWriter, r *http.Request, c chat) error {
	s := &chatStream{choiceStream: c.newStream(sse.New(w), "chat.completion.chunk", c.request), chat: c}
	s.sent = make([]sentChoice, len(c.request.Prompts))
	return s.end(api.relay.Stream(r.Context(), c.request, s))
}

func (s *chatStream) Take(index int, output *inference.Output) {
	choice := &s.sent[index]
	switch calls := s.callDeltas(choice, output); {
	case output.Prefill != nil && !output.Advances():
		s.Comment("prefill_progress", jsonio.Marshal(prefillProgress(s.head.Model, output.Prefill)))
	case !choice.opened || output.Reasoning != "" || output.Text != "" || len(calls) > 0 || len(output.Logprobs) > 0:
		delta := s.chat.message(output.Reasoning, output.Text, calls)
		if !choice.opened {
			choice.opened, delta["role"] = true, "assistant"
		}
		s.chunk(nil, object{"index": index, "delta": delta, "logprobs": s.chat.logprobs(output.Logprobs), "finish_reason": nil})
	}
	if finish := output.Finish; finish != nil {
		s.finish(index, finish, object{"index": index, "delta": object{}, "logprobs": nil, "finish_reason": finishReason(finish, choice.calls)})
		if s.unfinished == 0 {
			s.Comment("generation_stats", jsonio.Marshal(generationStats(finish, "in_bytes")))
		}
	}
}
