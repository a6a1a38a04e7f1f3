// Package catalog lists models before they are downloaded: those that come with exo, and those that
// a user has written cards for.
package catalog

import (
	"cmp"
	_ "embed"
	"maps"
	"slices"
	"sync"

	"exo/core/cluster"
)

//go:embed catalog.toml
var builtIn []byte

// BuiltIn returns the models that come with exo.
var BuiltIn = sync.OnceValue(func() (catalog cluster.Catalog) {
	root, err := parse(builtIn)
	if err != nil {
		panic(err)
	}
	for _, keys := range members(root) {
		entry, err := decode(keys)
		if err != nil {
			panic(err)
		}
		catalog = append(catalog, entry)
	}
	slices.SortFunc(catalog, func(a, b cluster.CatalogEntry) int { return cmp.Compare(a.Key(), b.Key()) })
	return catalog
})

// members returns the cards of a group, each with the keys that it inherits.
func members(group table) (cards []table) {
	each, isGroup := group["each"].([]any)
	if !isGroup {
		return []table{group}
	}
	for _, member := range each {
		keys := maps.Clone(group)
		delete(keys, "each")
		maps.Copy(keys, member.(table))
		cards = append(cards, members(keys)...)
	}
	return cards
}
