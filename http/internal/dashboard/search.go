package dashboard

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/manage"
)

const (
	hubResults = 30
	hubTimeout = 20 * time.Second
)

// sizeRanges are in GiB.
var sizeRanges = map[string][2]int64{"small": {0, 10}, "medium": {10, 50}, "large": {50, 200}, "huge": {200, 1 << 30}}

// pastedID extracts an id, and its repository, from what remains of an id or a URL.
var pastedID = regexp.MustCompile(`^(([\w.-]+/[\w.-]+)(?::[\w.-]+)?)(?:[/?#].*)?$`)

// A search is what the Models page asks for. An empty field matches all.
type search struct {
	// text is what was typed, or the repository of the model that was pasted.
	text                                   string
	pasted                                 cluster.ModelID
	family, capability, size, show, format string
}

func searchOf(query url.Values) search {
	s := search{
		text: strings.TrimSpace(query.Get("q")), family: query.Get("family"), capability: query.Get("capability"),
		size: query.Get("size"), show: query.Get("show"), format: query.Get("format"),
	}
	if match := pastedID.FindStringSubmatch(string(cluster.ResolveName(s.text, nil))); match != nil {
		s.pasted, s.text = cluster.ModelID(match[1]), match[2]
	}
	return s
}

// names reports whether a model's very id was pasted.
func (s search) names(id cluster.ModelID) bool {
	return id != "" && strings.EqualFold(string(id), string(s.pasted))
}

var withoutSeparators = strings.NewReplacer("-", "", "_", "", " ", "", ":", "")

// finds ignores case and separators, so that "llama3" finds "Llama-3.2".
func (s search) finds(labels ...string) bool {
	text := withoutSeparators.Replace(strings.ToLower(strings.Join(labels, "\n")))
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(s.text)), func(word string) bool {
		return !strings.Contains(text, withoutSeparators.Replace(word))
	})
}

func (s search) matches(o modelChoice) bool {
	bounds, bounded := sizeRanges[s.size]
	switch gib := o.Card.Bytes >> 30; {
	case o.Adapter, bounded && (gib < bounds[0] || gib >= bounds[1]):
		return false
	case s.family != "" && s.family != o.Brand, s.capability != "" && !o.Can(s.capability):
		return false
	case s.show == "downloaded" && !o.Downloaded, s.show == "ready" && o.State != core.Ready:
		return false
	case s.format != "" && s.format != o.Card.Format.Name() && (s.format != cluster.GGUF.Name() || o.GGUF == "" || s.show != ""):
		return false
	}
	return s.finds(string(o.ID()), o.BaseModel, o.Brand, o.Card.Quantization, o.Card.Format.Name(), string(o.GGUF))
}

func (s search) matchesAdapter(a adapter) bool {
	narrowed := s.family != "" || s.capability != "" || s.size != "" || s.show == "ready" || s.format == cluster.GGUF.Name()
	return !narrowed && s.finds(string(a.Model), string(a.Base), "LoRA adapters")
}

// hubSearch is the result of a hub search. An unreachable hub is shown as Problem, not as an HTTP error.
type hubSearch struct {
	Pasted  cluster.ModelID
	Found   []manage.HubModel
	Problem string
}

func (d *Dashboard) hub(r *http.Request) (hubSearch, error) {
	s := searchOf(r.URL.Query())
	if s.format == cluster.GGUF.Name() {
		s.text += " gguf"
	}
	ctx, cancel := context.WithTimeout(r.Context(), hubTimeout)
	defer cancel()
	found, err := d.cluster.Catalog.Search(ctx, s.text, hubResults)
	result := hubSearch{Found: slices.DeleteFunc(found, func(m manage.HubModel) bool {
		return s.names(cluster.ModelID(m.ID)) || (s.format != "" && s.format != m.Format)
	})}
	if s.show == "hub" { // Otherwise the catalogue's list has it.
		result.Pasted = s.pasted
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		result.Problem = "it does not answer"
	} else if err != nil {
		result.Problem = err.Error()
	}
	return result, nil
}
