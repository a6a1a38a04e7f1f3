package http

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"exo/core/inference"
	"exo/core/input"
)

func scoring(logits ...float64) *fakeNode {
	return &fakeNode{outputs: []inference.Output{{Finish: &inference.Finish{Reason: inference.Stopped, PromptTokens: 9, Scores: logits}}}}
}

func TestRerankOrdersDocuments(t *testing.T) {
	node := scoring(0, 50, 60)
	rerank := func(path, fields string) string {
		return node.call(t, "POST", path, `{"model": "m", "query": "q", "documents": ["a", {"text": "b", "id": 7}, "c"]`+fields+`}`, 200)
	}
	wantJSON(t, rerank("/v1/rerank", ""), "usage.total_tokens", "9", "results", `[
		{"index": 2, "relevance_score": 1, "document": {"text": "c"}},
		{"index": 1, "relevance_score": 1, "document": {"text": "b", "id": 7}},
		{"index": 0, "relevance_score": 0.5, "document": {"text": "a"}}]`)
	wantEqual(t, node.prompt(), inference.Prompt{Task: inference.Rerank, Texts: []string{"a", "b", "c"}, Truncate: true, Pooling: &inference.Pooling{Query: "q"}})
	wantJSON(t, rerank("/v2/rerank", `, "top_n": 1, "use_activation": false`), "results", `[{"index": 2, "relevance_score": 60}]`)

	rerank("/rerank", `, "top_n": 9, "instruction": "i", "truncate_prompt_tokens": 5, "truncation_side": "left", "max_tokens_per_doc": 4, "max_tokens_per_query": 3`)
	wantEqual(t, *node.prompt().Pooling, inference.Pooling{Query: "q", Instruction: "i", MaxTokens: 5, KeepEnd: true, MaxDocumentTokens: 4, MaxQueryTokens: 3})

	node = scoring(1)
	node.call(t, "POST", "/rerank", `{"model": "m", "query": "q", "documents": [{"title": "t", "body": "b"}], "rank_fields": ["title", "body"]}`, 200)
	wantEqual(t, node.prompt().Texts, []string{"title: t\nbody: b"})
}

func TestRerankNamesWhatIsWrong(t *testing.T) {
	for fields, param := range map[string]string{
		`"documents": []`:                   "documents",
		`"documents": "a"`:                  "documents",
		`"documents": ["a", 1]`:             "documents[1]",
		`"documents": [{"image": "a.png"}]`: "documents[0]",
		`"query": " "`:                      "query",
		`"top_n": -1`:                       "top_n",
		`"truncate_prompt_tokens": 0`:       "truncate_prompt_tokens",
		`"truncation_side": "middle"`:       "truncation_side",
		`"max_chunks_per_doc": 2`:           "max_chunks_per_doc",

		`"query": "` + strings.Repeat("q", 64<<10+1) + `"`:         "query",
		`"documents": [` + strings.Repeat(`"a", `, 10_000) + `""]`: "documents",
	} {
		node := scoring(1)
		wantJSON(t, node.call(t, "POST", "/v1/rerank", `{"model": "m", "query": "q", "documents": ["a"], `+fields+`}`, 400), "error.param", strconv.Quote(param))
		wantEqual(t, len(node.requests), 0)
	}
}

// An indexingNode gives each text a vector that begins with its index. It ends every second job only after the
// next, and rejects the text "long".
type indexingNode struct {
	*fakeNode
	width   int
	overdue func()
}

func (n *indexingNode) Generate(_ context.Context, request input.Generate) (<-chan *inference.Output, func() error) {
	finish, outputs := &inference.Finish{Reason: inference.Stopped}, make(chan *inference.Output, 1)
	for i, text := range request.Prompt.Texts {
		index, vector := request.Prompt.Pooling.First+i, make([]byte, 4*n.width)
		_, _ = binary.Encode(vector, binary.LittleEndian, []float32{float32(index), 1})
		if finish.Embeddings = append(finish.Embeddings, vector); text == "long" {
			finish.Reason, finish.TooLong, finish.Field = inference.Rejected, true, "input["+strconv.Itoa(index)+"]"
		}
	}
	end := func() { outputs <- &inference.Output{Finish: finish} }
	if n.overdue == nil {
		n.overdue = end
	} else {
		end()
		go n.overdue()
		n.overdue = nil
	}
	return outputs, nil
}

// embed sends so many pairs of jobs.
func (n *indexingNode) embed(path string, pairs int, last, fields string) *httptest.ResponseRecorder {
	n.fakeNode, n.overdue = &fakeNode{generate: n.Generate}, nil
	return n.serve(localRequest("POST", path, `{"model": "m", "input": [`+strings.Repeat(`"a", `, 128*pairs-1)+`"`+last+`"]`+fields+`}`))
}

func TestAnyNumberOfVectorsComeInOrder(t *testing.T) {
	node := &indexingNode{width: 2}
	var reply struct {
		Data []struct {
			Index     int
			Embedding []float32
		}
		Embeddings [][]float32
	}
	for _, path := range []string{"/v1/embeddings", "/api/embed"} {
		if err := json.Unmarshal(node.embed(path, 200, "a", "").Body.Bytes(), &reply); err != nil {
			t.Fatal(err)
		}
	}
	wantEqual(t, []int{len(reply.Data), len(reply.Embeddings)}, []int{25_600, 25_600})
	for i, item := range reply.Data {
		if item.Index != i || item.Embedding[0] != float32(i) {
			t.Fatalf("vector %d is %v", i, item)
		}
	}
}

func TestATextBeyondTheContextIsNamedWithTheRemedy(t *testing.T) {
	node := &indexingNode{width: 2}
	for path, remedy := range map[string]string{"/v1/embeddings": "truncate_prompt_tokens", "/api/embed": "set truncate to true"} {
		reply := node.embed(path, 20, "long", `, "truncate": false`)
		if text := reply.Body.String(); reply.Code != 400 || !strings.Contains(text, "input[2559]") || !strings.Contains(text, remedy) {
			t.Errorf("%s gives %d %s", path, reply.Code, text)
		}
	}
	plain := embedding(1)
	plain.call(t, "POST", "/v1/embeddings", `{"model": "m", "input": "a", "truncate_prompt_tokens": -1}`, 200)
	wantEqual(t, plain.prompt(), inference.Prompt{Task: inference.Embed, Texts: []string{"a"}, Truncate: true, Pooling: &inference.Pooling{}})
}

func TestAHugeListIsStreamedAndNeverPassesForWholeAfterAnError(t *testing.T) {
	node := &indexingNode{width: 4096}
	const short = `, "dimensions": 32` // A vector still holds all its numbers, but takes little time to write.
	whole, broken := node.embed("/api/embed", 40, "a", short), node.embed("/api/embed", 48, "long", short)
	wantJSON(t, whole.Body.String(), "embeddings.5119.31", "0")
	if text := broken.Body.String(); broken.Code != 200 || json.Valid([]byte(text)) || !strings.Contains(text, "input[6143]") {
		t.Errorf("got %d, ending in %q", broken.Code, text[max(len(text)-200, 0):])
	}
}

func TestVectorsDoNotPileUpBehindAJobThatStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resume := make(chan struct{})
		node := &fakeNode{generate: func(_ context.Context, request input.Generate) (<-chan *inference.Output, func() error) {
			outputs := make(chan *inference.Output, 1)
			go func() {
				if request.Prompt.Pooling.First == 0 {
					<-resume
				}
				outputs <- &inference.Output{Finish: &inference.Finish{Reason: inference.Stopped}}
			}()
			return outputs, nil
		}}
		go node.serve(localRequest("POST", "/api/embed", `{"model": "m", "input": [`+strings.Repeat(`"a", `, 64*100-1)+`"a"]}`))
		synctest.Wait()
		wantEqual(t, len(node.requests), 16)
		close(resume)
		synctest.Wait()
		wantEqual(t, len(node.requests), 100)
	})
}
