package settings

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"exo/core/cluster"
)

// pythonFlags may be shortened to any unique prefix, as in Python exo. Do not add to the list: a new flag
// could make a script's abbreviation ambiguous.
var pythonFlags = []string{
	"help", "verbose", "quiet", "force-master", "no-api", "api-port", "no-worker", "no-downloads", "offline", "no-batch",
	"fast-synch", "no-fast-synch", "legacy-daemon", "namespace", "zenoh-port", "discovery-port", "bootstrap-peers",
}

var aliases = map[string]string{"zenoh-port": "mesh-port", "bootstrap-peers": "peer"}

// Normalize expands an abbreviation or alias to its flag's name.
func Normalize(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	matches := slices.DeleteFunc(slices.Clone(pythonFlags), func(flag string) bool { return !strings.HasPrefix(flag, name) })
	if len(matches) == 1 {
		name = matches[0]
	}
	if flag, ok := aliases[name]; ok {
		name = flag
	}
	return pflag.NormalizedName(name)
}

// KVBits is the value of --kv-bits, or zero if it was not given.
type KVBits int

// Set implements [pflag.Value].
func (b *KVBits) Set(text string) error {
	bits, err := strconv.Atoi(text)
	if err != nil {
		return errors.New("must be 4, 8 or 16")
	}
	*b = KVBits(bits)
	return cluster.CheckKVBits(bits)
}

func (b *KVBits) String() string { return strconv.Itoa(int(*b)) }

// Type implements [pflag.Value].
func (*KVBits) Type() string { return "bits" }

// Flags holds the command line's values until they are resolved.
type Flags struct {
	set                                      *pflag.FlagSet
	settings                                 Settings
	bind, runnerPorts, logFormat, ggufDevice string
	modelsDir                                string
	extraDirs, readOnlyDirs                  []string
	networks, imageNetworks                  []string
	quiet, noBatch, fastSynch, noFastSynch   bool
}

// Define adds a node's flags to a set.
func (f *Flags) Define(set *pflag.FlagSet) {
	s := &f.settings
	f.set, set.SortFlags = set, false
	set.StringVar(&s.Draft, "draft", "", "propose draft tokens with this smaller `MODEL`, which has the same vocabulary")
	set.Var(&s.KVBits, "kv-bits", "hold the KV cache of the named models in `N` bits: 4, 8 or 16 (default 16)")
	set.StringSliceVar(&s.Peers, "peer", nil, "keep trying to reach the node at `HOST:PORT` (repeatable; also --bootstrap-peers)")
	set.StringVar(&s.Namespace, "namespace", "", "only nodes with the same `NAME` form a cluster (default: the protocol version)")
	set.BoolVar(&s.NoDiscovery, "no-discovery", false, "do not look for nodes on the local network")
	set.BoolVarP(&s.ForceMaster, "force-master", "m", false, "win the election against nodes without this flag")

	set.StringVar(&f.bind, "bind", "", "listen only on this IP `ADDR` (default: all)")
	set.Uint16Var(&s.APIPort, "api-port", 52415, "TCP `PORT` of the API; 0 takes any free one")
	set.Uint16Var(&s.MeshPort, "mesh-port", 52414, "UDP `PORT` for other nodes; 0 takes any free one (also --zenoh-port)")
	set.Uint16Var(&s.DiscoveryPort, "discovery-port", 52413, "UDP `PORT` of discovery")
	set.StringVar(&f.runnerPorts, "runner-ports", "52416-52479", "TCP ports, `FIRST-LAST`, between the shards of a split model")
	set.BoolVar(&s.NoAPI, "no-api", false, "serve no API")
	set.StringVar(&s.TLSCert, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `FILE`")
	set.StringVar(&s.TLSKey, "tls-key", "", "the PEM `FILE` of that certificate's private key")
	set.BoolVar(&s.Open, "open", false, "let anyone on the local network call the API, and any open node there join")
	set.StringSliceVar(&f.networks, "allow-network", nil, "with --open, also trust callers and nodes in this `CIDR` (repeatable)")
	set.StringSliceVar(&s.AllowHosts, "allow-host", nil, "also answer to this host `NAME` without a key (repeatable)")
	set.StringSliceVar(&s.AllowOrigins, "allow-origin", nil, "let web pages from this `ORIGIN` call the API without a key (repeatable)")
	set.StringSliceVar(&f.imageNetworks, "allow-image-network", nil, "also fetch the images of requests from this private `CIDR` (repeatable)")

	set.DurationVar(&s.KeepAlive, "keep-alive", 5*time.Minute, "unload a model that a request loaded after this idle `TIME`; if negative, only for its memory")
	set.BoolVar(&s.NoWorker, "no-worker", false, "run no models on this node")
	set.BoolVar(&s.GPUOnly, "gpu-only", false, "run no models on this node unless it has a GPU")
	set.Var(&s.ReserveMemory, "reserve-memory", "leave this `SIZE` of the free RAM, such as 8GiB, to other programs (default: none)")
	set.BoolVar(&s.DrainOnBattery, "drain-on-battery", false, "drain this node while the computer runs on its battery")
	set.StringVar(&f.ggufDevice, "gguf-device", "auto", "run GGUF models on `DEVICE`: auto, cpu, metal, cuda or vulkan")
	set.IntVar(&s.Threads, "threads", 0, "use at most `N` threads for each model on a CPU (default: every core)")
	set.BoolVar(&f.noBatch, "no-batch", false, "run one request at a time on each instance")
	set.BoolVar(&s.NoPrefixCache, "no-prefix-cache", false, "prefill every prompt in full, and keep no cache once a request ends")
	set.Var(&s.DiskCache, "disk-cache", "keep up to this `SIZE`, such as 20GB, of long prompts' KV on disk, encrypted (default: none)")
	set.BoolVar(&s.NoSpeculation, "no-speculation", false, "use no speculative decoding")
	set.BoolVar(&s.Disaggregation, "disaggregation", false, "let linked instances prefill long prompts for each other")
	set.BoolVar(&f.fastSynch, "fast-synch", false, "have Metal spin while it waits for other shards: quicker with JACCL, but it can hang the GPU")
	set.BoolVar(&f.noFastSynch, "no-fast-synch", false, "never have Metal spin")
	set.StringVar(&f.modelsDir, "models-dir", "", "download models to this `FOLDER` (default: EXO_DEFAULT_MODELS_DIR, or one with exo's other data)")
	set.StringArrayVar(&f.extraDirs, "extra-models-dir", nil, "also keep models in this `FOLDER` (repeatable; default: EXO_MODELS_DIRS)")
	set.StringArrayVar(&f.readOnlyDirs, "read-only-models-dir", nil, "also use the models in this `FOLDER`, and never change it (repeatable; default: EXO_MODELS_READ_ONLY_DIRS)")
	set.BoolVar(&s.Offline, "offline", false, "never contact the model hub")
	set.BoolVar(&s.NoDownloads, "no-downloads", false, "download no models to this node")

	set.BoolVar(&s.ImageModels, "image-models", false, "run models that make images, and list them in the catalogue")
	set.BoolVar(&s.LegacyDaemon, "legacy-daemon", false, "detach from the terminal")
	set.CountVarP(&s.Verbosity, "verbose", "v", "log more")
	set.BoolVarP(&f.quiet, "quiet", "q", false, "log only warnings and errors")
	set.StringVar(&f.logFormat, "log-format", "text", "log as `FORMAT`: text, or json for one object a line")
	set.BoolVar(&s.Trace, "trace", false, "record what each shard does for the requests that this node accepts")
}

func defaultFlags() *Flags {
	f := &Flags{}
	f.Define(pflag.NewFlagSet("", pflag.ContinueOnError))
	return f
}

// Resolve combines the flags and the models after them with the environment and config.toml, and
// checks the result. A flag wins over a variable, and a variable over the file.
func (f *Flags) Resolve(models ...string) (Settings, error) {
	f.settings.Models = models
	s, err := f.combine()
	if peers := os.Getenv("EXO_BOOTSTRAP_PEERS"); len(f.settings.Peers) == 0 {
		err = errors.Join(err, s.readPeers("EXO_BOOTSTRAP_PEERS", strings.Split(peers, ",")))
	}
	return s, err
}

func (f *Flags) combine() (Settings, error) {
	env, err := newEnvironment()
	if err != nil {
		return Settings{}, err
	}
	f.settings.Paths = env.paths()
	data, err := readConfig(f.settings.ConfigFile)
	if err == nil {
		err = f.applyFile(env, data)
	}
	if err != nil {
		return Settings{}, err
	}
	f.readEnvironment(env)
	s, err := f.check()
	// These checks span several keys, so they cannot be in check, which runs after each key of the file.
	if (s.TLSCert == "") != (s.TLSKey == "") {
		err = errors.Join(err, errors.New("--tls-cert and --tls-key go together"))
	}
	if len(s.AllowNetworks) > 0 && !s.Open {
		s.Warnings = append(s.Warnings, "--allow-network has no effect without --open")
	}
	return s, errors.Join(append(env.errs, err)...)
}

// check parses and validates the flags' values.
func (f *Flags) check() (Settings, error) {
	s := f.settings
	errs := []error{
		s.readBind(f.bind), s.readRunnerPorts(f.runnerPorts), s.readPeers("--peer", s.Peers),
		readNetworks(&s.AllowNetworks, "--allow-network", f.networks), readNetworks(&s.ImageNetworks, "--allow-image-network", f.imageNetworks),
		s.readLogFormat("--log-format", f.logFormat), s.readGGUFDevice(f.ggufDevice),
	}
	if f.fastSynch && f.noFastSynch {
		errs = append(errs, errors.New("--fast-synch and --no-fast-synch exclude each other"))
	}
	if s.Threads < 0 {
		errs = append(errs, fmt.Errorf("--threads cannot be %d", s.Threads))
	}
	if s.DiscoveryPort == 0 {
		errs = append(errs, errors.New("--discovery-port cannot be 0: nodes find each other only on the same one"))
	}
	if f.fastSynch || f.noFastSynch {
		s.FastSynch = f.fastSynch
	}
	if f.noBatch {
		s.MaxBatch = 1
	}
	if f.quiet {
		s.Verbosity = -1
	}
	return s, errors.Join(errs...)
}

func (s *Settings) readBind(text string) error {
	if text == "" {
		return nil
	}
	if strings.EqualFold(text, "localhost") {
		text = "127.0.0.1"
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return fmt.Errorf("--bind must be an IP address with no port, not %q", text)
	}
	if !addr.IsUnspecified() {
		s.Bind = addr.Unmap()
	}
	return nil
}

func (s *Settings) readGGUFDevice(text string) error {
	known := []cluster.Accelerator{cluster.OnCPU, cluster.OnCUDA, cluster.OnVulkan}
	if runtime.GOOS == "darwin" {
		known = []cluster.Accelerator{cluster.OnCPU, cluster.OnMetal}
	}
	if device := cluster.Accelerator(strings.ToLower(text)); slices.Contains(known, device) {
		s.GGUFDevice = device
	} else if device != "auto" {
		return fmt.Errorf("--gguf-device must be auto or one of %v on this system, not %q", known, text)
	}
	return nil
}

func (s *Settings) readRunnerPorts(text string) error {
	from, to, _ := strings.Cut(text, "-")
	first, last := port(from), port(to)
	if first == 0 || last <= first {
		return fmt.Errorf("--runner-ports must be a range of at least two ports, such as 52416-52479, not %q", text)
	}
	s.RunnerPorts = cluster.PortRange{First: first, Last: last}
	return nil
}

// port returns zero if text is not a port number.
func port(text string) int {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int(n)
}

// readPeers also takes Python exo's multiaddrs, such as /ip4/10.0.0.2/tcp/52414.
func (s *Settings) readPeers(source string, given []string) error {
	s.Peers = nil
	for _, peer := range given {
		if peer = strings.TrimSpace(peer); peer == "" {
			continue
		}
		if parts := strings.Split(peer, "/"); len(parts) >= 5 && parts[0] == "" {
			peer = net.JoinHostPort(parts[2], parts[4])
		}
		if host, number, err := net.SplitHostPort(peer); err != nil || host == "" || port(number) == 0 {
			return fmt.Errorf("%s must be HOST:PORT, such as 192.168.1.20:52414, not %q", source, peer)
		}
		s.Peers = append(s.Peers, peer)
	}
	return nil
}

func readNetworks(into *[]netip.Prefix, flag string, texts []string) error {
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return fmt.Errorf("%s must be a range such as 203.0.113.0/24, not %q", flag, text)
		}
		*into = append(*into, prefix)
	}
	return nil
}

func (s *Settings) readLogFormat(source, format string) error {
	if s.LogJSON = strings.EqualFold(format, "json"); !s.LogJSON && !strings.EqualFold(format, "text") {
		return fmt.Errorf("%s must be text or json, not %q", source, format)
	}
	return nil
}
