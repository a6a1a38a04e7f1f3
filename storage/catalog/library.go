package catalog

import (
	_ "embed"
	"sync"

	"exo/core/cluster"
)

//go:embed ollama.toml
var ollamaNames []byte

// Library returns the names that models have in Ollama's library.
var Library = sync.OnceValue(func() (library cluster.Library) {
	var file struct {
		Models []struct {
			Names             []string
			BaseModel         string `json:"base_model"`
			Safetensors, GGUF cluster.ModelID
		}
	}
	root, err := parse(ollamaNames)
	if err == nil {
		err = fill(&file, root)
	}
	if err != nil {
		panic(err)
	}
	for _, entry := range file.Models {
		library = append(library, cluster.LibraryEntry(entry))
	}
	return library
})
