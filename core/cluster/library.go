package cluster

import (
	"regexp"
	"slices"
	"strings"
)

// A Library has the names that models go by in Ollama's library.
type Library []LibraryEntry

// A LibraryEntry says where the hub has a model of Ollama's library.
type LibraryEntry struct {
	// Names are as [AliasName] gives them.
	Names []string
	// BaseModel is set if the catalogue has the model. Otherwise one or both of the repositories are.
	BaseModel         string
	Safetensors, GGUF ModelID
}

// libraryTag splits a name such as llama3.2:3b-instruct-q8_0 into the model and the quantization.
var libraryTag = regexp.MustCompile(`^(.+:.+?)(?:-instruct|-it)?(?:-(q\d\w*|fp16|bf16))?$`)

// Versions is [Catalog.Versions] for a name of the library. A name that has a quantization means only that GGUF file.
func (l Library) Versions(c Catalog, s State, name string) (versions []CatalogEntry) {
	name, quantization := AliasName(name), ""
	if match := libraryTag.FindStringSubmatch(name); match != nil {
		name, quantization = match[1], strings.ToUpper(strings.Replace(match[2], "fp16", "f16", 1))
	}
	i := slices.IndexFunc(l, func(entry LibraryEntry) bool { return slices.Contains(entry.Names, name) })
	if i < 0 {
		return nil
	}
	if versions = c.Versions(s, l[i].BaseModel); len(versions) == 0 {
		versions = []CatalogEntry{{Card: Card{Model: l[i].Safetensors}, GGUF: l[i].GGUF}}
	}
	if quantization == "" {
		return versions
	}
	if repo, _ := versions[0].GGUF.Split(); repo != "" {
		return []CatalogEntry{{GGUF: repo.WithTag(quantization)}}
	}
	return nil
}
