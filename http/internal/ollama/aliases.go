package ollama

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/http/internal/jsonio"
	"exo/http/internal/relay"
)

type createRequest struct {
	nameRequest
	From       string  `json:"from"`
	System     string  `json:"system"`
	Parameters options `json:"parameters"`
	Stream     *bool   `json:"stream"`

	Modelfile json.RawMessage `json:"modelfile"`
	Files     json.RawMessage `json:"files"`
	Adapters  json.RawMessage `json:"adapters"`
	Template  json.RawMessage `json:"template"`
	Messages  json.RawMessage `json:"messages"`
	Quantize  json.RawMessage `json:"quantize"`
}

type copyRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

// create makes an alias, which is all of a Modelfile that leaves the weights and the template as they are.
func (api api) create(w http.ResponseWriter, r *http.Request, body createRequest) error {
	var p inference.Prompt
	if err := cmp.Or(
		jsonio.Unsupported("modelfile", body.Modelfile), jsonio.Unsupported("files", body.Files), jsonio.Unsupported("adapters", body.Adapters),
		jsonio.Unsupported("template", body.Template), jsonio.Unsupported("messages", body.Messages), jsonio.Unsupported("quantize", body.Quantize),
	); err != nil {
		return err
	} else if err := body.Parameters.apply(&p); err != nil {
		return jsonio.Invalid("", "parameters%s", strings.TrimPrefix(err.Error(), "options"))
	} else if body.Parameters.Seed != nil {
		return jsonio.Invalid("parameters.seed", "is not supported: give it in each request")
	}
	own := cluster.AliasSpec{System: body.System, Sampling: p.Sampling, MaxTokens: p.MaxTokens, Stop: p.Stop, Context: p.ContextLimit}
	if err := api.derive(r, body.name(), "from", body.From, own); err != nil {
		return err
	}
	if success := (object{"status": "success"}); *cmp.Or(body.Stream, new(true)) {
		newLines(w).send(success)
	} else {
		jsonio.Write(w, http.StatusOK, success)
	}
	return nil
}

func (api api) copy(_ http.ResponseWriter, r *http.Request, body copyRequest) error {
	return api.derive(r, body.Destination, "source", body.Source, cluster.AliasSpec{})
}

func (api api) derive(r *http.Request, name, fromField, from string, own cluster.AliasSpec) error {
	if from == "" {
		return jsonio.Invalid(fromField, "must name a model")
	}
	names := relay.NamesIn(api.relay.Node.View(), api.relay.Catalog)
	spec, err := names.Derive(name, from, own)
	if err != nil {
		return err
	} else if !names.Has(spec.Model) {
		return names.NotFound(from)
	}
	return relay.SetAlias(r.Context(), api.relay.Node, name, &spec)
}

// listedName has the tag that Ollama gives to a name without one.
func listedName(alias cluster.Alias) string {
	if strings.Contains(alias.Name, ":") {
		return alias.Name
	}
	return alias.Name + ":" + cluster.LatestTag
}

// parameters returns a prompt's settings as a Modelfile's names and values.
func parameters(p inference.Prompt) (lines []string) {
	add := func(name string, value any) {
		if text := string(jsonio.Marshal(value)); text != "null" {
			lines = append(lines, fmt.Sprintf("%-30s %s", name, text))
		}
	}
	s := p.Sampling
	add("num_ctx", jsonio.OrNull(p.ContextLimit))
	add("num_predict", jsonio.OrNull(p.MaxTokens))
	add("temperature", s.Temperature)
	add("top_p", s.TopP)
	add("top_k", s.TopK)
	add("min_p", s.MinP)
	add("repeat_penalty", s.RepetitionPenalty)
	add("repeat_last_n", s.RepetitionWindow)
	add("presence_penalty", s.PresencePenalty)
	add("frequency_penalty", s.FrequencyPenalty)
	for _, stop := range p.Stop {
		lines = append(lines, fmt.Sprintf("%-30s %s", "stop", strconv.Quote(stop)))
	}
	return lines
}

func modelfile(model cluster.ModelID, system string, parameters []string) string {
	var text strings.Builder
	fmt.Fprintln(&text, "FROM", model)
	if system != "" {
		fmt.Fprintln(&text, `SYSTEM """`+system+`"""`)
	}
	for _, line := range parameters {
		name, value, _ := strings.Cut(line, " ")
		fmt.Fprintln(&text, "PARAMETER", name, strings.TrimSpace(value))
	}
	return text.String()
}
