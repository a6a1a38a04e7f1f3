package core

import (
	"cmp"
	"slices"

	"exo/core/cluster"
)

// ModelIDs returns the models that are on the members' disks or have an instance spec, sorted.
func (v View) ModelIDs() (ids []cluster.ModelID) {
	for _, local := range v.Models() {
		ids = append(ids, local.Card.Model)
	}
	for _, record := range v.State.Records {
		if record.Spec != nil {
			ids = append(ids, record.Spec.Card.Model)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Resolve returns the model that a name stands for: an alias's, or else as [View.ResolveModel] finds it.
func (v View) Resolve(catalog cluster.Catalog, name string) cluster.ModelID {
	if alias, _ := v.State.Alias(name); alias.Spec != nil {
		name = string(alias.Spec.Model)
	}
	return v.ResolveModel(catalog, name)
}

// ResolveModel is [cluster.ResolveName] for the cluster's models. The name of a catalogue's base model, such as
// qwen3-0.6b, fixes no format, and nor does one of Ollama's library. It means a version that the cluster has, or
// else one in the format that the cluster runs best.
func (v View) ResolveModel(catalog cluster.Catalog, name string) cluster.ModelID {
	known := v.ModelIDs()
	id := cluster.ResolveName(name, known)
	if slices.Contains(known, id) {
		return id
	}
	var versions []cluster.ModelID
	for _, entry := range slices.Concat(catalog.Versions(v.State, string(id)), v.Library.Versions(catalog, v.State, string(id))) {
		versions = append(versions, entry.Key()) // It is empty if there is only a twin.
		if twin := cluster.ResolveName(string(entry.GGUF), known); twin != "" && v.PreferredFormat() == cluster.GGUF {
			versions = slices.Insert(versions, 0, twin)
		} else if twin != "" {
			versions = append(versions, twin)
		}
	}
	if i := slices.IndexFunc(versions, func(version cluster.ModelID) bool { return slices.Contains(known, version) }); i >= 0 {
		return versions[i]
	}
	return cmp.Or(append(versions, id)...)
}

// PreferredFormat returns the format that more members run well, and among equals safetensors. llama.cpp uses
// every GPU that MLX does, so a node that has it runs GGUF well whichever format it prefers.
func (v View) PreferredFormat() cluster.Format {
	lead := 0
	for _, node := range v.Members() {
		profile := node.Status.Profile
		if profile.Runs(cluster.GGUF) {
			lead++
		}
		if profile.Runs(cluster.Safetensors) && profile.Prefers() == cluster.Safetensors {
			lead--
		}
	}
	if lead > 0 {
		return cluster.GGUF
	}
	return cluster.Safetensors
}
