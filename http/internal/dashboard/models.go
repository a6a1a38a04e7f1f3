package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/http/overview"
)

// A modelList is the result of a search among the known models.
type modelList struct {
	// Pasted is a model that the search names exactly, and the catalogue lacks.
	Pasted   cluster.ModelID
	Sections []section
	Adapters []adapter
	Families []string
	Family   string
}

type section struct {
	Title  string
	Groups []group
}

// A group is the versions of one model that match the search, the smallest first.
type group struct {
	// First describes the model, even if only its Twin matches.
	First    modelChoice
	Variants []variant
	// Twin is the repository with the model's GGUF versions, unless one of them is a variant.
	Twin cluster.ModelID
	// Starred are the favourites among all its versions, whether or not they match.
	Starred []cluster.ModelID
}

type variant struct {
	modelChoice
	// Distinction tells it from another of the same format and quantization.
	Distinction string
}

func (d *Dashboard) modelList(r *http.Request) (modelList, error) {
	view, query := d.cluster.Node.View(), r.URL.Query()
	wanted, starred := searchOf(query), map[string][]cluster.ModelID{}
	s := modelList{Family: query.Get("family"), Pasted: wanted.pasted}
	choices := d.modelChoices(view, func(o modelChoice) bool {
		s.Families = append(s.Families, o.Brand)
		if slices.Contains(query["favourite"], string(o.ID())) {
			starred[o.groupKey()] = append(starred[o.groupKey()], o.ID())
		}
		if wanted.names(o.ID()) || wanted.names(o.GGUF) {
			s.Pasted = ""
		}
		return wanted.matches(o)
	})
	s.Families = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(s.Families))), func(name string) bool { return name == "" })
	for _, a := range adaptersOf(view) {
		if wanted.names(a.Model) {
			s.Pasted = ""
		}
		if wanted.matchesAdapter(a) {
			s.Adapters = append(s.Adapters, a)
		}
	}
	groups := grouped(choices, wanted.format)
	for i := range groups {
		groups[i].Starred = starred[groups[i].First.groupKey()]
	}
	s.Sections = sectionsOf(groups, query["recent"])
	return s, nil
}

func sectionsOf(groups []group, recent []string) (sections []section) {
	some := func(holds func(variant) bool) func(group) bool {
		return func(g group) bool { return slices.ContainsFunc(g.Variants, holds) }
	}
	for _, rule := range []struct {
		title string
		takes func(group) bool
	}{
		{"Favourites", func(g group) bool { return g.Starred != nil }},
		{"On this cluster", some(func(o variant) bool { return o.Downloaded || o.State != "" || o.Added })},
		{"Recently used", some(func(o variant) bool { return slices.Contains(recent, string(o.ID())) })},
		{"Fits now", some(func(o variant) bool { return o.Fit.Verdict == overview.Fits })},
		{"Fits if memory is freed", some(func(o variant) bool { return o.Fit.Verdict == overview.FitsIfFreed })},
		{"Open one to see if it fits", func(g group) bool { return g.Variants == nil }},
		{"Needs a larger cluster", some(func(o variant) bool { return o.LoadError == "" })},
		{"Cannot be loaded", func(group) bool { return true }},
	} {
		taken := section{Title: rule.title}
		groups = slices.DeleteFunc(groups, func(g group) bool {
			takes := rule.takes(g)
			if takes {
				taken.Groups = append(taken.Groups, g)
			}
			return takes
		})
		if taken.Groups != nil {
			sections = append(sections, taken)
		}
	}
	return sections
}

func (o modelChoice) groupKey() string { return strings.ToLower(cmp.Or(o.BaseModel, string(o.ID()))) }

// grouped keeps the versions in a format, or all if its name is empty.
func grouped(choices []modelChoice, format string) (groups []group) {
	slices.SortStableFunc(choices, func(a, b modelChoice) int {
		return cmp.Or(cmp.Compare(a.groupKey(), b.groupKey()), cmp.Compare(a.Card.Bytes, b.Card.Bytes))
	})
	for i, o := range choices {
		if i == 0 || o.groupKey() != choices[i-1].groupKey() {
			groups = append(groups, group{First: o})
		}
		if g := &groups[len(groups)-1]; format == "" || format == o.Card.Format.Name() {
			g.Variants = append(g.Variants, variant{modelChoice: o})
		}
	}
	for i, g := range groups {
		hasGGUF := slices.ContainsFunc(g.Variants, func(o variant) bool { return o.Card.Format == cluster.GGUF })
		if !hasGGUF && format != cluster.Safetensors.Name() {
			groups[i].Twin = g.First.GGUF
		}
		distinguish(g.Variants)
	}
	return groups
}

// distinguish labels variants that look alike with the words of their ids that the others lack.
func distinguish(variants []variant) {
	wordsOf := func(v variant) []string {
		return strings.FieldsFunc(string(v.ID()), func(r rune) bool { return strings.ContainsRune("/-:", r) })
	}
	for i, v := range variants {
		variants[i].Distinction = strings.Join(slices.DeleteFunc(wordsOf(v), func(word string) bool {
			return !slices.ContainsFunc(variants, func(other variant) bool {
				alike := other.Card.Format == v.Card.Format && other.Card.Quantization == v.Card.Quantization
				return alike && !slices.Contains(wordsOf(other), word)
			})
		}), " ")
	}
}
