package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"exo/core/cluster"
	"exo/http/overview"
)

// maxNamed bounds the candidates that an error lists.
const maxNamed = 4

// ModelIDs lists the models that have files or an instance in a cluster.
func ModelIDs(view overview.Cluster) (models []cluster.ModelID) {
	for _, held := range view.Copies {
		models = append(models, held.Model)
	}
	for _, i := range view.Instances {
		models = append(models, i.Model)
	}
	return slices.Compact(slices.Sorted(slices.Values(models)))
}

// MatchModel finds a model by its id, or its id without the owner, in any letter case. A quantization's tag
// may be left out too. It returns nothing if none matches, and an error if several do.
func MatchModel(name string, among []cluster.ModelID) (cluster.ModelID, error) {
	plain, resolved := cluster.ResolveName(name, nil), cluster.ResolveName(name, among)
	if _, tag := plain.Split(); slices.Contains(among, resolved) && (tag != "" || resolved == plain || resolved == plain.WithTag(cluster.LatestTag)) {
		return resolved, nil
	}
	is := func(id cluster.ModelID) bool {
		return strings.EqualFold(string(id), string(plain)) || strings.EqualFold(overview.ShortName(id), string(plain))
	}
	if id, err := uniqueMatch(string(plain), among, is); id != "" || err != nil {
		return id, err
	}
	return uniqueMatch(string(plain), among, func(id cluster.ModelID) bool {
		repo, tag := id.Split()
		return is(repo) && (tag == cluster.LatestTag || strings.Contains(string(repo), "/"))
	})
}

// Model resolves a name that a user typed. It tries the cluster's models, then the catalogue, and then
// takes it as a hub id. The cluster's own models also match by substring.
func (c *Client) Model(ctx context.Context, view overview.Cluster, name string) (cluster.ModelID, error) {
	held := ModelIDs(view)
	name = string(cluster.ResolveName(name, held))
	if id, err := MatchModel(name, held); id != "" || err != nil {
		return id, err
	}
	catalogue, err := c.Models(ctx, false)
	if err != nil {
		return "", err
	}
	var listed []cluster.ModelID
	for _, model := range catalogue {
		listed = append(listed, model.ID)
	}
	if id, err := MatchModel(name, listed); id != "" || err != nil {
		return id, err
	}
	if strings.Contains(name, "/") {
		return cluster.ModelID(name), nil
	}
	id, ambiguous := MatchPart(name, held)
	// Only the node can choose a base model's format. A version that the cluster has beats any other match.
	base, _ := c.Resolve(ctx, name)
	if (id != "" || ambiguous != nil) && !slices.Contains(held, base.ID) {
		return id, ambiguous
	} else if strings.Contains(string(base.ID), "/") {
		return base.ID, nil
	}
	if _, tag := cluster.ModelID(name).Split(); tag != "" {
		return cluster.ModelID(name), nil // The node says why it cannot serve a name of Ollama's.
	}
	return "", fmt.Errorf(`no model is called %q.%s Give its whole id, as OWNER/NAME; "exo models --all" lists some`, name, Suggest(name, listed))
}

// MatchPart finds the one model whose id contains a text. It returns nothing if none does, and an error if several do.
func MatchPart(part string, among []cluster.ModelID) (cluster.ModelID, error) {
	return uniqueMatch(part, among, func(id cluster.ModelID) bool { return part != "" && containing(part)(id) })
}

func containing(part string) func(cluster.ModelID) bool {
	return func(id cluster.ModelID) bool {
		return strings.Contains(strings.ToLower(string(id)), strings.ToLower(part))
	}
}

// Suggest returns " Did you mean ...?" with the models that contain name or are a typo away, or "".
func Suggest(name string, among []cluster.ModelID) string {
	short := strings.ToLower(overview.ShortName(cluster.ModelID(name)))
	near := slices.DeleteFunc(slices.Clone(among), func(id cluster.ModelID) bool {
		return !containing(name)(id) && levenshtein.ComputeDistance(short, strings.ToLower(overview.ShortName(id))) > min(len(short)/4, 3)
	})
	if len(near) == 0 {
		return ""
	}
	return " Did you mean " + list(near) + "?"
}

// Node finds a member by its name, or the start of its id.
func Node(view overview.Cluster, name string) (cluster.NodeID, error) {
	var ids []cluster.NodeID
	var names []string
	for _, n := range view.Nodes {
		if n.Name == name {
			return n.ID, nil
		}
		ids, names = append(ids, n.ID), append(names, n.Name)
	}
	id, err := uniqueMatch(name, ids, func(id cluster.NodeID) bool {
		return name != "" && (strings.EqualFold(view.Name(id), name) || strings.HasPrefix(string(id), name))
	})
	if id == "" && err == nil {
		err = fmt.Errorf("the cluster has no node %q, only %s", name, list(names))
	}
	return id, err
}

// Member finds a member, running or not, by its name or an id prefix. An ambiguous name is an error.
func Member(view overview.Cluster, name string) (overview.Member, error) {
	var found []overview.Member
	var matching, all []string
	for _, m := range view.Members {
		label := fmt.Sprintf("%s (%s)", m.Name, m.ID.Short())
		all = append(all, label)
		if strings.EqualFold(m.Name, name) || (len(name) >= shortestID && strings.HasPrefix(string(m.ID), strings.ToLower(name))) {
			found, matching = append(found, m), append(matching, label)
		}
	}
	switch len(found) {
	case 0:
		return overview.Member{}, fmt.Errorf("the cluster has no member %q, only %s", name, list(all))
	case 1:
		return found[0], nil
	}
	return overview.Member{}, fmt.Errorf("%q could be %s: give the id", name, list(matching))
}

// shortestID keeps a mistyped name such as "b" from removing whichever node's id begins with it.
const shortestID = 4

// ErrNotLoaded is wrapped by the error for a name that matches no instance.
var ErrNotLoaded = errors.New("neither a loaded model nor an instance's id")

// Instances returns a model's instances, or the one instance whose id starts with name.
func Instances(view overview.Cluster, name string) ([]overview.Instance, error) {
	var ids []cluster.InstanceID
	var models []cluster.ModelID
	for _, i := range view.Instances {
		if string(i.ID) == name {
			return []overview.Instance{i}, nil
		}
		ids, models = append(ids, i.ID), append(models, i.Model)
	}
	models = slices.Compact(slices.Sorted(slices.Values(models)))
	var id cluster.InstanceID
	model, err := MatchModel(name, models)
	if model == "" && err == nil {
		id, err = uniqueMatch(name, ids, func(id cluster.InstanceID) bool { return name != "" && strings.HasPrefix(string(id), name) })
	}
	if err == nil && model == "" && id == "" {
		err = fmt.Errorf(`%q is %w.%s "exo ps" lists them`, name, ErrNotLoaded, Suggest(name, models))
	}
	return slices.DeleteFunc(slices.Clone(view.Instances), func(i overview.Instance) bool { return i.Model != model && i.ID != id }), err
}

func uniqueMatch[T ~string](name string, among []T, matches func(T) bool) (T, error) {
	switch found := slices.DeleteFunc(slices.Clone(among), func(item T) bool { return !matches(item) }); len(found) {
	case 0:
		return "", nil
	case 1:
		return found[0], nil
	default:
		return "", fmt.Errorf("%q could be any of %s", name, list(found))
	}
}

func list[T ~string](items []T) string {
	var words []string
	for _, item := range items[:min(len(items), maxNamed)] {
		words = append(words, string(item))
	}
	if len(items) > maxNamed {
		return fmt.Sprintf("%s or %d more", strings.Join(words, ", "), len(items)-maxNamed)
	}
	return strings.Join(words, ", ")
}
