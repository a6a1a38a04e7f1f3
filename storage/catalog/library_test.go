package catalog

import (
	"testing"

	"exo/core"
	"exo/core/cluster"
	"exo/storage/models"
)

func viewWith(held ...cluster.ModelID) core.View {
	var inventory cluster.Inventory
	for _, id := range held {
		inventory.Models = append(inventory.Models, cluster.LocalModel{Card: cluster.Card{Model: id}})
	}
	return core.View{Library: Library(), Nodes: []core.NodeView{{Status: cluster.NodeStatus{Inventory: inventory}}}}
}

func TestEveryNameOfOllamasMeansOneRepository(t *testing.T) {
	seen := map[string]bool{}
	for _, entry := range Library() {
		for _, name := range entry.Names {
			id := viewWith().Resolve(BuiltIn(), name)
			if seen[name] || string(id) == name || models.CheckID(string(id)) != nil {
				t.Errorf("%s means %q, or is listed twice", name, id)
			}
			seen[name] = true
		}
	}
}

func TestOllamasNamesPreferWhatTheClusterHas(t *testing.T) {
	view := viewWith("llama3.2:1b", "mlx-community/Llama-3.2-1B-Instruct-4bit", "mlx-community/Llama-3.2-3B-Instruct-8bit", "unsloth/Qwen3-8B-GGUF:Q6_K")
	for name, want := range map[string]cluster.ModelID{
		"llama3.2:1b":                 "llama3.2:1b",
		"Llama3.2:latest":             "mlx-community/Llama-3.2-3B-Instruct-8bit",
		"llama3.2:3b-instruct-q4_K_M": "bartowski/Llama-3.2-3B-Instruct-GGUF:Q4_K_M",
		"qwen3:8b":                    "unsloth/Qwen3-8B-GGUF:Q6_K",
		"qwen3:14b":                   "mlx-community/Qwen3-14B-4bit",
		"nomic-embed-text":            "nomic-ai/nomic-embed-text-v1.5-GGUF:F16",
		"qwen3:9000b":                 "qwen3:9000b",
	} {
		if got := view.Resolve(BuiltIn(), name); got != want {
			t.Errorf("%s means %s, want %s", name, got, want)
		}
	}
}
