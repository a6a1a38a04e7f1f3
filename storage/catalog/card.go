package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"exo/core/cluster"
	"exo/core/inference"
	"exo/storage/models"
)

// A card is a TOML model card: Python exo's keys, plus model_type, experts and gguf.
type card struct {
	ModelID          cluster.ModelID   `json:"model_id"`
	ModelType        string            `json:"model_type"`
	GGUF             cluster.ModelID   `json:"gguf"`
	Size             size              `json:"storage_size"`
	Layers           int               `json:"n_layers"`
	HiddenSize       int               `json:"hidden_size"`
	KVHeads          int               `json:"num_key_value_heads"`
	ContextLength    int               `json:"context_length"`
	Experts          experts           `json:"experts"`
	SupportsTensor   bool              `json:"supports_tensor"`
	UsesCFG          bool              `json:"uses_cfg"`
	Tasks            []string          `json:"tasks"`
	Backends         []cluster.Backend `json:"backends"`
	Family           string            `json:"family"`
	Quantization     string            `json:"quantization"`
	BaseModel        string            `json:"base_model"`
	Capabilities     []string          `json:"capabilities"`
	ReasoningDialect string            `json:"reasoning_dialect"`
	Defaults         defaults          `json:"sampling_defaults"`
	Vision           *vision           `json:"vision"`
	Components       []component       `json:"components"`

	// These are read and ignored.
	TrustRemoteCode bool `json:"trust_remote_code"`
	IsCustom        bool `json:"is_custom"`
}

type size struct {
	Bytes int64 `json:"in_bytes"`
}

// experts has the total and the active parameters of a mixture of experts.
type experts struct {
	Total  float64 `json:"total_billions"`
	Active float64 `json:"active_billions"`
}

func (e experts) inactiveBytes(bytes int64) int64 {
	if e.Active == 0 {
		return 0
	}
	return int64(float64(bytes) * (1 - e.Active/e.Total))
}

type defaults struct {
	sampling
	Thinking    *sampling `json:"thinking"`
	NonThinking *sampling `json:"non_thinking"`
}

type sampling struct {
	Temperature       *float64 `json:"temperature"`
	TopP              *float64 `json:"top_p"`
	TopK              *int     `json:"top_k"`
	MinP              *float64 `json:"min_p"`
	RepetitionPenalty *float64 `json:"repetition_penalty"`
	PresencePenalty   *float64 `json:"presence_penalty"`
	FrequencyPenalty  *float64 `json:"frequency_penalty"`
}

type vision struct {
	ImageTokenID  int             `json:"image_token_id"`
	ModelType     string          `json:"model_type"`
	WeightsRepo   cluster.ModelID `json:"weights_repo"`
	ImageToken    string          `json:"image_token"`
	ProcessorRepo cluster.ModelID `json:"processor_repo"`
}

type component struct {
	Name     string `json:"component_name"`
	Path     string `json:"component_path"`
	Size     size   `json:"storage_size"`
	Layers   int    `json:"n_layers"`
	CanShard bool   `json:"can_shard"`
	Index    string `json:"safetensors_index_filename"`
}

func decode(keys table) (cluster.CatalogEntry, error) {
	c := card{Tasks: []string{"TextGeneration"}, ReasoningDialect: "none"}
	if err := fill(&c, keys); err != nil {
		return cluster.CatalogEntry{}, err
	}
	for _, key := range []string{"model_id", "storage_size", "n_layers", "hidden_size"} {
		if keys[key] == nil {
			return cluster.CatalogEntry{}, errors.New(key + " is missing")
		}
	}
	if err := c.check(); err != nil {
		return cluster.CatalogEntry{}, err
	}
	return c.entry(), nil
}

// decodeDefaults reads a card that has only a model's id and its sampling defaults.
func decodeDefaults(keys table) (cluster.CatalogEntry, error) {
	c := card{Size: size{1}, Layers: 1, HiddenSize: 1, ReasoningDialect: "none"} // So that only its own keys can fail the check.
	if err := fill(&c, keys); err != nil {
		return cluster.CatalogEntry{}, err
	} else if err := c.check(); err != nil {
		return cluster.CatalogEntry{}, err
	}
	entry := c.entry()
	return cluster.CatalogEntry{Card: cluster.Card{Model: c.ModelID}, Sampling: entry.Sampling, Thinking: entry.Thinking, NonThinking: entry.NonThinking}, nil
}

func (c card) check() error {
	if err := models.CheckID(string(c.ModelID)); err != nil {
		return fmt.Errorf("model_id: %w", err)
	}
	if err := models.CheckID(string(c.GGUF)); err != nil && c.GGUF != "" {
		return fmt.Errorf("gguf: %w", err)
	}
	return cmp.Or(
		within("storage_size.in_bytes", &c.Size.Bytes, 1, 1<<46),
		within("n_layers", &c.Layers, 1, cluster.MaxLayers),
		within("hidden_size", &c.HiddenSize, 1, 1<<20),
		within("num_key_value_heads", &c.KVHeads, 0, 1<<12),
		within("context_length", &c.ContextLength, 0, math.MaxInt32),
		within("experts.total_billions", &c.Experts.Total, 0, 1e6),
		within("experts.active_billions", &c.Experts.Active, 0, c.Experts.Total),
		oneOf("tasks", c.Tasks, "TextGeneration", "TextEmbedding", "TextRanking", "SpeechToText", "TextToImage", "ImageToImage"),
		oneOf("backends", c.Backends, cluster.Metal, cluster.CUDA, cluster.CPU, "Vllm"),
		oneOf("reasoning_dialect", []string{c.ReasoningDialect}, "none", "post_last_user", "suffix", "channel", "tool_conditional"),
		c.Defaults.check("sampling_defaults."),
		c.Defaults.Thinking.check("sampling_defaults.thinking."),
		c.Defaults.NonThinking.check("sampling_defaults.non_thinking."),
	)
}

// check applies the same limits as for a request.
func (s *sampling) check(prefix string) error {
	if s == nil {
		return nil
	}
	return cmp.Or(
		within(prefix+"temperature", s.Temperature, 0, 2),
		within(prefix+"top_p", s.TopP, 0, 1),
		within(prefix+"top_k", s.TopK, 0, math.MaxInt32),
		within(prefix+"min_p", s.MinP, 0, 1),
		within(prefix+"repetition_penalty", s.RepetitionPenalty, 0.01, 100),
		within(prefix+"presence_penalty", s.PresencePenalty, -2, 2),
		within(prefix+"frequency_penalty", s.FrequencyPenalty, -2, 2),
	)
}

func within[T cmp.Ordered](key string, value *T, least, most T) error {
	if value != nil && (*value < least || *value > most) {
		return fmt.Errorf("%s must be from %v to %v, not %v", key, least, most, *value)
	}
	return nil
}

func oneOf[T ~string](key string, values []T, allowed ...T) error {
	for _, value := range values {
		if !slices.Contains(allowed, value) {
			return fmt.Errorf("%s takes %q, not %q", key, allowed, value)
		}
	}
	return nil
}

func (c card) entry() cluster.CatalogEntry {
	entry := cluster.CatalogEntry{
		Card: estimate(cluster.Card{
			Model: c.ModelID, Family: c.ModelType, Quantization: c.Quantization, Bytes: c.Size.Bytes,
			Layers: c.Layers, HiddenSize: c.HiddenSize, KVHeads: c.KVHeads, ContextLength: c.ContextLength,
			SupportsTensor: c.SupportsTensor, Backends: c.Backends, UsesCFG: c.UsesCFG, UnreadBytes: c.Experts.inactiveBytes(c.Size.Bytes),
			Kind: c.kind(), Thinks: slices.Contains(c.Capabilities, "thinking"),
		}),
		Brand: c.Family, BaseModel: c.BaseModel, Tasks: c.Tasks, Capabilities: c.Capabilities, ReasoningDialect: c.ReasoningDialect,
		Sampling: *c.Defaults.convert(), Thinking: c.Defaults.Thinking.convert(), NonThinking: c.Defaults.NonThinking.convert(),
		Vision: (*cluster.Vision)(c.Vision), GGUF: c.GGUF,
	}
	if _, tag := c.ModelID.Split(); tag != "" {
		entry.Card.Format = cluster.GGUF
	}
	if entry.Vision != nil {
		entry.Vision.WeightsRepo = cmp.Or(entry.Vision.WeightsRepo, c.ModelID)
	}
	for _, part := range c.Components {
		if part.CanShard && part.Size.Bytes > 0 && part.Size.Bytes <= c.Size.Bytes {
			entry.Card.EdgeBytes = c.Size.Bytes - part.Size.Bytes
		}
		entry.Components = append(entry.Components, cluster.Component{
			Name: part.Name, Path: part.Path, Bytes: part.Size.Bytes, Layers: part.Layers, CanShard: part.CanShard, Index: part.Index,
		})
	}
	return entry
}

func (s *sampling) convert() *inference.Sampling {
	if s == nil {
		return nil
	}
	return &inference.Sampling{
		Temperature: s.Temperature, TopP: s.TopP, TopK: s.TopK, MinP: s.MinP,
		RepetitionPenalty: s.RepetitionPenalty, PresencePenalty: s.PresencePenalty, FrequencyPenalty: s.FrequencyPenalty,
	}
}

// kind is never multimodal, since only a model's files show whether it has a vision tower.
func (c card) kind() cluster.Kind {
	switch {
	case slices.Contains(c.Tasks, "TextEmbedding"):
		return cluster.EmbeddingModel
	case slices.Contains(c.Tasks, "TextRanking"):
		return cluster.Reranker
	case slices.Contains(c.Tasks, "SpeechToText"):
		return cluster.SpeechModel
	}
	return cluster.KindOfFamily(c.ModelType)
}

// The most common sizes, for values that only config.json has.
const (
	defaultKVHeads     = 8
	defaultHeadWidth   = 128
	defaultLatentWidth = 512 + 64
)

// latentTypes use multi-head latent attention, which caches one vector for all heads.
var latentTypes = []string{"deepseek_v3", "deepseek_v32", "glm4_moe_lite", "glm_moe_dsa", "kimi_k2", "kimi_k25"}

// estimate fills in what a placement preview needs and a TOML card lacks. It offers no split that depends
// on config.json: no tensor parallelism, and no pipeline for Gemma 4, whose layers may share a KV cache.
func estimate(card cluster.Card) cluster.Card {
	card.KVWidth = 2 * cmp.Or(card.KVHeads, defaultKVHeads) * defaultHeadWidth
	if slices.Contains(latentTypes, card.Family) {
		card.KVWidth = defaultLatentWidth
	}
	if card.Family != "" && !strings.HasPrefix(card.Family, "gemma4") {
		for layer := 1; layer < card.Layers; layer++ {
			card.Cuts = append(card.Cuts, layer)
		}
	}
	return card
}
