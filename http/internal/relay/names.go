package relay

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"exo/core"
	"exo/core/cluster"
	"exo/http/internal/jsonio"
)

const (
	maxNameBytes = 256
	// maxNamed bounds the models that an error lists.
	maxNamed = 8
)

var (
	// pullable matches the names that are safe to show in a shell command.
	pullable = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*(:\w[\w.-]*)?$`)
)

// Names finds models by the names that clients give them.
type Names struct {
	view    core.View
	catalog cluster.Catalog
}

// NamesIn returns the names of a view's models, and of a catalogue's.
func NamesIn(view core.View, catalog cluster.Catalog) Names { return Names{view, catalog} }

// Resolve returns the model id for a client's name, ignoring case as the hub does. An unknown name is not
// an error, since this node's view may lag.
func (n Names) Resolve(name string) (cluster.ModelID, error) {
	if name == "" || len(name) > maxNameBytes {
		return "", jsonio.Invalid("model", "must name a model, in at most %d bytes", maxNameBytes)
	}
	return n.view.Resolve(n.catalog, name), nil
}

// NotFound returns the 404 for a model that no node has, with suggestions.
func (n Names) NotFound(name string) error {
	alias := ""
	if n.Alias(name) != nil {
		alias = fmt.Sprintf(", which the alias %q stands for", name)
	}
	name = string(n.Base(n.view.Resolve(n.catalog, name)))
	var known []string
	for _, id := range n.view.ModelIDs() {
		known = append(known, string(id))
	}
	for _, alias := range n.view.State.LiveAliases() {
		if n.Has(alias.Spec.Model) {
			known = append(known, alias.Name)
		}
	}
	message := fmt.Sprintf("no node has the model %q%s.", name, alias)
	if near := nearest(name, known); near != "" {
		message += fmt.Sprintf(" Did you mean %q?", near)
	} else if len(known) > maxNamed {
		message += fmt.Sprintf(" GET /v1/models lists the %d that are here.", len(known))
	} else if len(known) > 0 {
		message += " These are here: " + strings.Join(known, ", ") + "."
	}
	if pullable.MatchString(name) {
		message += " To fetch it, run: exo pull " + name
	} else {
		message += " To fetch one from Hugging Face, run: exo pull OWNER/NAME"
	}
	return &jsonio.Problem{Status: http.StatusNotFound, Field: "model", Code: jsonio.ModelNotFound, Message: message}
}

// nearest returns the closest id that contains name or is a typo away, or "".
func nearest(name string, ids []string) string {
	name = strings.ToLower(name)
	distance := func(id string) int {
		id = strings.ToLower(id)
		return min(levenshtein.ComputeDistance(name, id), levenshtein.ComputeDistance(path.Base(name), path.Base(id)))
	}
	near := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		return distance(id) > len(path.Base(name))/4 && !strings.Contains(strings.ToLower(id), name)
	})
	if len(near) == 0 {
		return ""
	}
	return slices.MinFunc(near, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
}
