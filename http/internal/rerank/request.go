package rerank

import (
	"cmp"
	"encoding/json"
	"math"
	"strings"

	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
)

const (
	maxDocuments = 10_000
	// Each job carries the query and the instruction again.
	maxQueryBytes = 64 << 10
	maxRankFields = 64
)

type request struct {
	relay.Truncation
	Model       string          `json:"model"`
	Query       string          `json:"query"`
	Instruction string          `json:"instruction"`
	Documents   json.RawMessage `json:"documents"`
	// TopN of zero is all, as in vLLM.
	TopN            int   `json:"top_n"`
	ReturnDocuments *bool `json:"return_documents"`
	// RankFields are the fields to read in a document that is an object.
	RankFields        []string `json:"rank_fields"`
	Truncates         *bool    `json:"truncation"`
	MaxQueryTokens    int      `json:"max_tokens_per_query"`
	MaxDocumentTokens int      `json:"max_tokens_per_doc"`
	MaxChunks         *int     `json:"max_chunks_per_doc"`
	UseActivation     *bool    `json:"use_activation"`
}

// prompt returns one with every document, and the documents as the reply shows them.
func (r request) prompt() (p inference.Prompt, documents []any, _ error) {
	p = inference.Prompt{Task: inference.Rerank, Truncate: *cmp.Or(r.Truncates, new(true)), Pooling: &inference.Pooling{
		Query: r.Query, Instruction: r.Instruction, MaxQueryTokens: r.MaxQueryTokens, MaxDocumentTokens: r.MaxDocumentTokens,
	}}
	if err := cmp.Or(r.check(), r.Apply(&p)); err != nil {
		return p, nil, err
	}
	err := jsonio.Each(r.Documents, "documents", maxDocuments, func(field string, data json.RawMessage) (err error) {
		text, plain := jsonio.AsString(data)
		var shown any = jsonio.Object{"text": text}
		if !plain {
			shown = data
			text, err = r.textOf(field, data)
		}
		p.Texts, documents = append(p.Texts, text), append(documents, shown)
		return err
	})
	if err == nil && len(documents) == 0 {
		err = jsonio.Invalid("documents", "must have at least one document")
	}
	return p, documents, err
}

func (r request) check() error {
	switch {
	case strings.TrimSpace(r.Query) == "":
		return jsonio.Invalid("query", "must not be empty")
	case len(r.Query)+len(r.Instruction) > maxQueryBytes:
		return jsonio.Invalid("query", "may have at most %d KiB, together with the instruction", maxQueryBytes>>10)
	case len(r.RankFields) > maxRankFields:
		return jsonio.Invalid("rank_fields", "must have at most %d elements", maxRankFields)
	}
	return cmp.Or(
		jsonio.Within("top_n", &r.TopN, 0, math.MaxInt32),
		jsonio.Within("max_tokens_per_query", &r.MaxQueryTokens, 0, math.MaxInt32),
		jsonio.Within("max_tokens_per_doc", &r.MaxDocumentTokens, 0, math.MaxInt32),
		jsonio.Within("max_chunks_per_doc", r.MaxChunks, 1, 1),
	)
}

// textOf reads a document that is an object. Several fields become lines of "name: value".
func (r request) textOf(field string, data []byte) (string, error) {
	var object map[string]jsonio.Raw
	if json.Unmarshal(data, &object) != nil || object == nil {
		return "", jsonio.Invalid(field, "must be a string, or an object with text")
	}
	names := r.RankFields
	if len(names) == 0 {
		names = []string{"text"}
	}
	var lines []string
	for _, name := range names {
		text, ok := jsonio.AsString(object[name])
		if !ok {
			return "", jsonio.Invalid(field, "must have a string in %.40q", name)
		}
		if len(names) > 1 {
			text = name + ": " + text
		}
		lines = append(lines, text)
		delete(object, name) // Naming a field again must not multiply the text.
	}
	return strings.Join(lines, "\n"), nil
}
