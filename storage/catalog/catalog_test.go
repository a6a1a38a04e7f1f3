package catalog

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"exo/core/cluster"
)

func TestBuiltInModelsAreDistinctAndInheritFromTheirGroups(t *testing.T) {
	models := BuiltIn()
	for i, entry := range models {
		if err := entry.Card.Check(); err != nil || (i > 0 && models[i-1].Key() == entry.Key()) || entry.Card.Family == "" || entry.Card.Kind.Diffusion() != entry.GeneratesImages() {
			t.Errorf("%s is listed twice or lacks a type: %v", entry.Key(), err)
		}
	}
	qwen, _ := models.Find(cluster.State{}, "mlx-community/Qwen3-0.6B-4bit")
	if c := qwen.Card; c.Family != "qwen3" || c.Bytes != 342884352 || c.SupportsTensor || len(c.Cuts) != 27 || *qwen.NonThinking.TopP != 0.8 {
		t.Errorf("got %+v", qwen)
	}
	image, _ := models.Find(cluster.State{}, "exolabs/Qwen-Image-Edit-2509")
	if !image.Card.UsesCFG || !slices.Equal(image.Card.Backends, []cluster.Backend{cluster.Metal}) || len(image.Components) != 3 {
		t.Errorf("got %+v", image)
	}
}

func TestATwinHasItsEntrysLabelsAndDefaults(t *testing.T) {
	twin, _ := BuiltIn().Find(cluster.State{}, "unsloth/gemma-4-E2B-it-GGUF:Q8_0")
	if twin.BaseModel != "Gemma 4 E2B" || *twin.Sampling.TopK != 64 || twin.Card.Format != cluster.GGUF || twin.Card.Backends != nil || slices.Contains(twin.Capabilities, "vision") {
		t.Errorf("got %+v", twin)
	}
	for _, entry := range BuiltIn() {
		if twin, ok := BuiltIn().Find(cluster.State{}, entry.GGUF.WithTag("Q4_K_M")); entry.GGUF != "" && (!ok || twin.BaseModel != entry.BaseModel) {
			t.Errorf("%s is the twin of both %s and %q", entry.GGUF, entry.BaseModel, twin.BaseModel)
		}
	}
	if versions := BuiltIn().Versions(cluster.State{}, "minimax-m2.5"); len(versions) != 3 || versions[0].Key() != "mlx-community/MiniMax-M2.5-4bit" {
		t.Errorf("got %+v", versions)
	}
}

func TestATokenReadsTheShareOfAMixtureThatItsNameGives(t *testing.T) {
	named, mixtures := regexp.MustCompile(`(?i)-(\d+)B-A(\d+)B`), 0
	for _, entry := range BuiltIn() {
		card := entry.Card
		if match := named.FindStringSubmatch(string(card.Model)); match != nil {
			total, _ := strconv.ParseFloat(match[1], 64)
			active, _ := strconv.ParseFloat(match[2], 64)
			if read := 1 - float64(card.UnreadBytes)/float64(card.Bytes); math.Abs(read-active/total) > 0.001 {
				t.Errorf("a token reads %.3f of %s", read, card.Model)
			}
			mixtures++
		} else if card.Family == "llama" && card.UnreadBytes != 0 {
			t.Errorf("%s is dense", card.Model)
		}
	}
	if mixtures == 0 {
		t.Error("no name gives a share")
	}
}

const handWritten = `# Mine.
model_id = "me/model"
n_layers = 4
hidden_size = 64
supports_tensor = false
tasks = ["TextGeneration"]
backends = ["MlxCpu", "Vllm"]
trust_remote_code = true

[storage_size]
in_bytes = 1000

[sampling_defaults]
temperature = 1

[sampling_defaults.non_thinking]
top_p = 0.5
`

func read(t *testing.T, texts ...string) ([]Custom, []error) {
	t.Helper()
	dir := t.TempDir()
	for i, text := range texts {
		if err := os.WriteFile(filepath.Join(dir, string(rune('a'+i))+".toml"), []byte(text), 0o400); err != nil {
			t.Fatal(err)
		}
	}
	return ReadCustom(dir)
}

func TestHowACardIsSavedChangesNothing(t *testing.T) {
	want, problems := read(t, handWritten)
	if len(want) != 1 || *want[0].Entry.Sampling.Temperature != 1 || want[0].Entry.Card.Bytes != 1000 {
		t.Fatalf("got %+v, %v", want, problems)
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(handWritten)
	for name, text := range map[string]string{
		"BOM": "\ufeff" + handWritten, "CRLF": strings.ReplaceAll(handWritten, "\n", "\r\n"), "UTF-16": wide,
		"camelCase":      strings.NewReplacer("_i", "I", "_l", "L", "_s", "S", "_t", "T", "_d", "D", "_p", "P").Replace(handWritten),
		"no remote code": strings.Replace(handWritten, "code = true", "code = false", 1),
	} {
		if got, problems := read(t, text); len(got) != 1 || got[0].Digest != want[0].Digest {
			t.Errorf("%s: got %+v, %v", name, got, problems)
		}
	}
	if edited, _ := read(t, strings.Replace(handWritten, "0.5", "0.6", 1)); edited[0].Digest == want[0].Digest {
		t.Error("an edit goes unnoticed")
	}
}

func TestAWrongCardIsNamedWithItsKeyAndSparesTheOthers(t *testing.T) {
	for _, test := range []struct{ old, new, want string }{
		{"n_layers = 4", `n_layers = "4"`, "n_layers must be a whole number"},
		{"n_layers = 4", "n_layers = 0", "n_layers must be from 1"},
		{"n_layers = 4", "", "n_layers is missing"},
		{"n_layers = 4", "n_layers = 4\nnLayers = 5", "nLayers and n_layers are the same key"},
		{"n_layers = 4", "n_layers = four", "line 3"},
		{"n_layers", "n_levels", `unknown key "n_levels"`},
		{"1000", "1.5", "storage_size.in_bytes must be a whole number"},
		{"temperature = 1", "temperature = true", "sampling_defaults.temperature must be a number"},
		{"temperature = 1", "temperature = nan", "sampling_defaults.temperature cannot be NaN"},
		{"0.5", "5", "sampling_defaults.non_thinking.top_p must be from 0 to 1"},
		{"n_layers = 4", "n_layers = 4\nexperts.active_billions = 3", "experts.active_billions must be from 0 to 0"},
		{"Vllm", "Cuda", "backends takes"},
		{"me/model", "../model", "model_id: "},
		{"", "", "model_id is that of"},
	} {
		cards, problems := read(t, handWritten, strings.Replace(handWritten, test.old, test.new, 1))
		if len(cards) != 1 || len(problems) != 1 || !strings.Contains(problems[0].Error(), "b.toml: "+test.want) {
			t.Errorf("%q: got %d cards and %v, want %s", test.new, len(cards), problems, test.want)
		}
	}
}

func TestNoDirectoryIsNoProblem(t *testing.T) {
	if cards, problems := ReadCustom(filepath.Join(t.TempDir(), "absent")); cards != nil || problems != nil {
		t.Errorf("got %v, %v", cards, problems)
	}
}

func TestACardMayHaveOnlyDefaults(t *testing.T) {
	const card = "model_id = \"me/model\"\n[sampling_defaults]\ntemperature = "
	cards, problems := read(t, card+"0.5", card+"5")
	if len(cards) != 1 || !cards[0].OnlyDefaults || *cards[0].Entry.Sampling.Temperature != 0.5 || len(problems) != 1 {
		t.Errorf("got %+v, %v", cards, problems)
	}
}
