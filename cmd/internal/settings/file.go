package settings

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
)

// Every other key is a flag's name.
const (
	// modelsKey stands for the arguments of "exo run".
	modelsKey = "models"
	// hubTokenKey has no flag, since anyone can read a command line.
	hubTokenKey = "hub-token"
)

// overriddenBy lists, for each key, the other flags and variables that set the same thing and take
// precedence.
var overriddenBy = map[string][]string{
	"peer":                 {"EXO_BOOTSTRAP_PEERS"},
	"namespace":            {"EXO_ZENOH_NAMESPACE", "EXO_LIBP2P_NAMESPACE"},
	"offline":              {"EXO_OFFLINE"},
	"models-dir":           {"EXO_DEFAULT_MODELS_DIR"},
	"extra-models-dir":     {"EXO_MODELS_DIRS"},
	"read-only-models-dir": {"EXO_MODELS_READ_ONLY_DIRS"},
	hubTokenKey:            {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"},
	"no-batch":             {"EXO_NO_BATCH", "EXO_MAX_CONCURRENT_REQUESTS"},
	"fast-synch":           {"--no-fast-synch", "EXO_FAST_SYNCH"},
	"no-fast-synch":        {"--fast-synch", "EXO_FAST_SYNCH"},
	"trace":                {"EXO_TRACING_ENABLED"},
	"image-models":         {"EXO_ENABLE_IMAGE_MODELS"},
	"log-format":           {"EXO_LOG_FORMAT"},
	"verbose":              {"--quiet"},
	"quiet":                {"--verbose"},
}

// FileFlags are the flags whose values are paths.
var FileFlags = []string{"tls-cert", "tls-key", "models-dir", "extra-models-dir", "read-only-models-dir"}

var typeNames = map[string]string{
	"bool": "true or false", "count": "true or false", "uint16": "a port from 0 to 65535", "int": "a whole number",
	"duration": `a time with its unit, such as "5m"`, "string": "a string", "stringSlice": "a list of strings", "bits": "4, 8 or 16",
	"stringArray": "a list of strings", "size": `a size with its unit, such as "20GB"`,
}

// A configFile is the state of reading config.toml into flags.
type configFile struct {
	path  string
	env   *environment
	flags *Flags
	// fileOnly has only the file's values, so that a mistake is reported even if a flag overrides it.
	fileOnly *Flags
	lines    map[string]int
}

// applyFile applies the text of config.toml to the settings that no flag or variable sets.
func (f *Flags) applyFile(env *environment, data []byte) error {
	file := configFile{path: f.settings.ConfigFile, env: env, flags: f, fileOnly: defaultFlags(), lines: map[string]int{}}
	_, entries, err := parseTOML(file.path, data)
	errs, modelsGiven := []error{err}, len(f.settings.Models) > 0
	for _, e := range entries {
		if err := file.apply(e, modelsGiven); err != nil {
			errs = append(errs, fmt.Errorf("%s:%d: %w", file.path, e.line, err))
			file.fileOnly = defaultFlags() // Reset, or every later line would fail the check too.
		}
	}
	f.settings.fromFile, f.settings.overridden = editableValues(file.fileOnly), map[string]string{}
	for key := range editable {
		if winner := file.overriddenBy(key); winner != "" {
			f.settings.overridden[key] = winner
		}
	}
	return errors.Join(errs...)
}

func (c *configFile) apply(e entry, modelsGiven bool) error {
	written := strings.Join(e.path, ".")
	name, distance := c.nearest(e.path[len(e.path)-1])
	switch {
	case distance == 0 && len(e.path) > 1:
		return fmt.Errorf("%s belongs before the first [table], not in [%s]", e.path[len(e.path)-1], e.path[0])
	case distance > 0 && distance <= min(len(name)/4, 2) && len(e.path) == 1:
		return fmt.Errorf("unknown key %q; did you mean %q?", written, name)
	case distance > 0:
		// It may be meant for Python exo, which shares the file, or for a later release.
		warning := fmt.Sprintf("%s:%d: unknown key %q is ignored; the nearest is %q", c.path, e.line, written, name)
		c.flags.settings.Warnings = append(c.flags.settings.Warnings, warning)
		return nil
	case c.lines[name] > 0:
		return fmt.Errorf("%s is set on line %d already", name, c.lines[name])
	}
	c.lines[name] = e.line
	if err := c.assign(c.fileOnly, name, e.value); err != nil {
		return err
	}
	if _, err := c.fileOnly.check(); err != nil {
		return errors.New(strings.ReplaceAll(strings.TrimPrefix(err.Error(), "--"), " --", " "))
	}
	if c.overriddenBy(name) != "" || (modelsGiven && (name == modelsKey || name == "draft" || name == "kv-bits")) {
		return nil
	}
	return c.assign(c.flags, name, e.value)
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

func bareKey(key string) string { return separators.Replace(strings.ToLower(key)) }

// nearest finds the flag name closest to a key, ignoring case and separators.
func (c *configFile) nearest(key string) (name string, distance int) {
	names := map[string]string{modelsKey: modelsKey, hubTokenKey: hubTokenKey}
	c.fileOnly.set.VisitAll(func(flag *pflag.Flag) { names[flag.Name] = flag.Name })
	maps.Copy(names, aliases)
	distance = -1
	for alias, flag := range names {
		d := levenshtein.ComputeDistance(bareKey(key), bareKey(alias))
		if distance < 0 || d < distance || (d == distance && flag < name) {
			name, distance = flag, d
		}
	}
	return name, distance
}

// overriddenBy returns the flag or variable that wins over a key, or "".
func (c *configFile) overriddenBy(name string) string {
	for _, other := range append([]string{"--" + name}, overriddenBy[name]...) {
		if flag, isFlag := strings.CutPrefix(other, "--"); (isFlag && c.flags.set.Changed(flag)) || os.Getenv(other) != "" {
			return other
		}
	}
	return ""
}

func (c *configFile) assign(to *Flags, name string, value any) error {
	if name == hubTokenKey {
		return to.settings.readHubToken(value)
	}
	kind, set := "stringSlice", func(text string) error {
		to.settings.Models = append(to.settings.Models, text)
		return nil
	}
	if name != modelsKey {
		flag := to.set.Lookup(name).Value
		kind, set = flag.Type(), flag.Set
	}
	values := []any{value}
	if list, ok := value.([]any); ok && (kind == "stringSlice" || kind == "stringArray") {
		values = list
	}
	for _, value := range values {
		text, fits := asText(value, kind)
		if name == modelsKey || name == "draft" {
			text = c.locate(text)
		} else if path := c.env.expand(text); slices.Contains(FileFlags, name) && text != "" {
			if text = path; !filepath.IsAbs(path) {
				text = filepath.Join(filepath.Dir(c.path), path)
			}
		}
		if !fits || set(text) != nil {
			return fmt.Errorf("%s must be %s, not %q", name, typeNames[kind], fmt.Sprint(value))
		}
	}
	return nil
}

// readHubToken does not quote a wrong token in its error.
func (s *Settings) readHubToken(value any) error {
	text, isText := value.(string)
	if s.HubToken = strings.TrimSpace(text); !isText || strings.ContainsFunc(s.HubToken, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New(hubTokenKey + " must be one word of ASCII characters")
	}
	return nil
}

// asText formats a TOML value as the argument of a flag of the given type.
func asText(value any, kind string) (text string, fits bool) {
	switch value := value.(type) {
	case string:
		return strings.TrimSpace(value), true
	case int64:
		return fmt.Sprint(value), true
	case bool:
		if kind == "count" {
			return map[bool]string{true: "1", false: "0"}[value], true
		}
		return fmt.Sprint(value), kind == "bool"
	}
	return "", false
}

// locate resolves a relative model folder against the config file's directory.
func (c *configFile) locate(model string) string {
	if strings.HasPrefix(model, "./") || strings.HasPrefix(model, "../") {
		return filepath.Join(filepath.Dir(c.path), model)
	}
	return c.env.expand(model)
}
