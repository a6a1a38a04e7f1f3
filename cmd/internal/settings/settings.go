// Package settings turns flags, environment variables and config.toml into a node's configuration.
// It accepts those of Python exo, and uses its directories.
package settings

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"exo/core/cluster"
	"exo/core/wire"
)

// Settings is everything that an operator can choose.
type Settings struct {
	Verbosity    int // negative is quiet
	LegacyDaemon bool
	LogJSON      bool
	Trace        bool
	// ImageNetworks are the private networks from which image URLs may be fetched.
	ImageNetworks  []netip.Prefix
	Disaggregation bool

	// Models are loaded at start, and may be paths. If Draft is set, there is exactly one.
	Models []string
	Draft  string
	// KVBits applies to all of the Models.
	KVBits KVBits

	Bind          netip.Addr // the zero value is every address
	APIPort       uint16
	MeshPort      uint16
	DiscoveryPort uint16
	RunnerPorts   cluster.PortRange
	Peers         []string
	Namespace     string
	NoAPI         bool
	NoDiscovery   bool
	ForceMaster   bool

	// Open trusts the local network, and AllowNetworks besides.
	Open          bool
	AllowNetworks []netip.Prefix
	AllowHosts    []string
	AllowOrigins  []string
	// TLSCert and TLSKey are files. With them the API is HTTPS.
	TLSCert, TLSKey string

	NoWorker bool
	GPUOnly  bool
	// ReserveMemory is RAM that is left to the computer's owner.
	ReserveMemory  Size
	DrainOnBattery bool
	// GGUFDevice is what llama.cpp must compute on. If it is empty, the node chooses.
	GGUFDevice cluster.Accelerator
	Threads    int
	MaxBatch   int
	FastSynch  bool
	// These two apply to the instances whose rank 0 is on this node.
	NoPrefixCache, NoSpeculation bool
	DiskCache                    Size
	// KeepAlive is how long an on-demand instance may stay idle. If negative, it stays until its memory is
	// needed.
	KeepAlive time.Duration
	// MemoryOverride, if not zero, is the bytes to report as available.
	MemoryOverride int64
	MacmonPath     string

	Offline     bool
	NoDownloads bool
	HubEndpoint string
	HubToken    string
	ImageModels bool

	Paths
	// Warnings name the variables and keys that are set but have no effect.
	Warnings []string

	// These are for the [Editor]: what the file said, and the flags and variables that won over it.
	fromFile   map[string]any
	overridden map[string]string
}

// Paths says where a node keeps things.
type Paths struct {
	DiskCacheDir                                                         string
	Identity, ClusterKey, EventLog, PIDFile, LogFile, Engine, Onboarding string
	ConfigFile, Traces                                                   string
	// AddressFile has the URL of the running node's API.
	AddressFile string
	// CustomCards is the directory of hand-written model cards.
	CustomCards string

	DefaultModelsDir              string
	ModelsDirs, ReadOnlyModelDirs []string
	// Cache is the root of the files that can be deleted safely.
	Cache string
	// HubCache is where the Hugging Face libraries keep models.
	HubCache string
	// OllamaDirs and LMStudioDirs are where those programs keep models.
	OllamaDirs, LMStudioDirs []string
	// VerifiedDir records which model files have passed their hash check.
	VerifiedDir string
}

// environment reads environment variables, and collects their errors.
type environment struct {
	home string
	errs []error
}

// FromEnvironment returns the settings for a command without node flags: the variables, then config.toml,
// then the defaults.
func FromEnvironment() (Settings, error) { return defaultFlags().combine() }

func newEnvironment() (*environment, error) {
	home, err := os.UserHomeDir()
	if err != nil && !filepath.IsAbs(os.Getenv("EXO_HOME")) {
		return nil, fmt.Errorf("%w; set it, or set EXO_HOME to an absolute path", err)
	}
	return &environment{home: home}, nil
}

func (f *Flags) readEnvironment(env *environment) {
	s := &f.settings
	s.Namespace = cmp.Or(s.Namespace, os.Getenv("EXO_ZENOH_NAMESPACE"), os.Getenv("EXO_LIBP2P_NAMESPACE"), fmt.Sprintf("v%d", wire.ProtocolVersion))
	enables := func(variable, flag string) bool { return env.flag(variable) && !f.set.Changed(flag) }
	s.Offline = s.Offline || enables("EXO_OFFLINE", "offline")
	s.ImageModels = s.ImageModels || enables("EXO_ENABLE_IMAGE_MODELS", "image-models")
	s.Disaggregation = s.Disaggregation || enables("ENABLE_DISAGGREGATION", "disaggregation")
	if f.modelsDir != "" {
		s.DefaultModelsDir = env.absolute(f.modelsDir)
	}
	if len(f.extraDirs) > 0 {
		s.ModelsDirs = env.absolutes(f.extraDirs)
	}
	if len(f.readOnlyDirs) > 0 {
		s.ReadOnlyModelDirs = env.absolutes(f.readOnlyDirs)
	}
	s.FastSynch = env.flag("EXO_FAST_SYNCH")
	s.MaxBatch = int(env.count("EXO_MAX_CONCURRENT_REQUESTS", 1<<10))
	if os.Getenv("EXO_NO_BATCH") != "" {
		s.MaxBatch = 1
	}
	s.MemoryOverride = env.count("OVERRIDE_MEMORY_MB", 1<<26) << 20
	s.HubEndpoint = cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co")
	s.HubToken = cmp.Or(s.HubToken, env.hubToken())
	s.MacmonPath = env.expand(os.Getenv("EXO_MACMON_PATH"))
	if !f.set.Changed("trace") {
		s.Trace = s.Trace || env.flag("EXO_TRACING_ENABLED") || strings.TrimSpace(os.Getenv("EXO_TRACING_ENABLED")) == "1"
	}
	if format := strings.TrimSpace(os.Getenv("EXO_LOG_FORMAT")); format != "" && !f.set.Changed("log-format") {
		if err := s.readLogFormat("EXO_LOG_FORMAT", format); err != nil {
			env.errs = append(env.errs, err)
		} else {
			f.logFormat = format
		}
	}
}

func (e *environment) paths() Paths {
	config, data, cache := e.root("XDG_CONFIG_HOME", ".config"), e.root("XDG_DATA_HOME", ".local/share"), e.root("XDG_CACHE_HOME", ".cache")
	return Paths{
		Identity: filepath.Join(config, "node.key"),
		EventLog: filepath.Join(data, "event_log", "cluster"),
		Cache:    cache,
		PIDFile:  filepath.Join(cache, "exo.pid"),
		LogFile:  filepath.Join(cache, "exo_log", "exo.log"),
		Engine:   e.dir("EXO_ENGINE_DIR", filepath.Join(cache, "engine")),

		ConfigFile:   filepath.Join(config, "config.toml"),
		DiskCacheDir: filepath.Join(cache, "prefix_cache"),
		Traces:       filepath.Join(cache, "traces"),
		ClusterKey:   filepath.Join(config, "cluster.key"),
		Onboarding:   filepath.Join(cache, "onboarding_complete"),
		AddressFile:  filepath.Join(cache, "exo.url"),
		CustomCards:  filepath.Join(data, "custom_model_cards"),

		VerifiedDir:       filepath.Join(cache, "verified"),
		DefaultModelsDir:  e.dir("EXO_DEFAULT_MODELS_DIR", filepath.Join(data, "models")),
		ModelsDirs:        e.dirs("EXO_MODELS_DIRS"),
		ReadOnlyModelDirs: e.dirs("EXO_MODELS_READ_ONLY_DIRS"),
		OllamaDirs:        e.ollamaDirs(),
		LMStudioDirs:      e.lmStudioDirs(),
		HubCache:          e.hubPath("HF_HUB_CACHE", e.hubPath("HUGGINGFACE_HUB_CACHE", filepath.Join(e.hubHome(), "hub"))),
	}
}

func (e *environment) root(xdgName, xdgDefault string) string {
	switch home := e.expand(os.Getenv("EXO_HOME")); {
	case filepath.IsAbs(home):
		return home
	case home != "" || runtime.GOOS != "linux":
		return filepath.Join(e.home, cmp.Or(home, ".exo"))
	}
	return filepath.Join(e.dir(xdgName, filepath.Join(e.home, xdgDefault)), "exo")
}

func (e *environment) dir(name, fallback string) string {
	if value := os.Getenv(name); value != "" {
		return e.absolute(value)
	}
	return fallback
}

func (e *environment) dirs(name string) []string {
	return e.absolutes(filepath.SplitList(os.Getenv(name)))
}

func (e *environment) absolutes(paths []string) (dirs []string) {
	for _, dir := range paths {
		if dir != "" {
			dirs = append(dirs, e.absolute(dir))
		}
	}
	return dirs
}

// absolute resolves a path, since runners have another working directory.
func (e *environment) absolute(path string) string {
	path, err := filepath.Abs(e.expand(path))
	e.errs = append(e.errs, err)
	return path
}

func (e *environment) expand(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(e.home, path[1:])
	}
	return path
}

func (e *environment) flag(name string) bool {
	return strings.EqualFold(strings.TrimSpace(os.Getenv(name)), "true")
}

// count returns zero for a variable that is not set.
func (e *environment) count(name string, most int64) int64 {
	text := strings.TrimSpace(os.Getenv(name))
	n, err := strconv.ParseInt(text, 10, 64)
	if text != "" && (err != nil || n < 1 || n > most) {
		e.errs = append(e.errs, fmt.Errorf("%s must be a whole number from 1 to %d, not %q", name, most, text))
	}
	return n
}

// hubPath reads a variable as huggingface_hub does, which expands the variables in it.
func (e *environment) hubPath(name, fallback string) string {
	if value := os.Getenv(name); value != "" {
		return e.absolute(os.ExpandEnv(value))
	}
	return fallback
}

func (e *environment) hubHome() string {
	return e.hubPath("HF_HOME", filepath.Join(e.dir("XDG_CACHE_HOME", filepath.Join(e.home, ".cache")), "huggingface"))
}

func (e *environment) hubToken() string {
	token := cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))
	if token == "" {
		token = readText(e.hubPath("HF_TOKEN_PATH", filepath.Join(e.hubHome(), "token")))
	}
	return strings.TrimSpace(token)
}
