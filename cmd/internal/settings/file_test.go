package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

// withFile returns the beginning of a command line whose home has the given config.toml.
func withFile(t *testing.T, text string) string {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("config.toml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	home, _ := os.Getwd()
	return "EXO_HOME=" + home + " "
}

func TestEveryFlagMeansTheSameInTheFile(t *testing.T) {
	samples := map[string]string{
		"bool": "true", "count": "2", "uint16": "7", "int": "3", "bits": "8", "duration": `"1h"`, "string": `"word"`, "stringSlice": `"a:1"`,
		"bind": `"127.0.0.1"`, "runner-ports": `"7-9"`, "allow-network": `"203.0.113.0/24"`, "allow-image-network": `"10.0.0.0/8"`, "log-format": `"json"`,
		"gguf-device": `"cpu"`, "size": `"20GB"`,
	}
	defaultFlags().set.VisitAll(func(flag *pflag.Flag) {
		if slices.Contains(FileFlags, flag.Name) {
			return // They go together, and have their own test.
		}
		value, ok := samples[flag.Name]
		if !ok {
			value = samples[flag.Value.Type()]
		}
		home := withFile(t, flag.Name+" = "+value)
		filed, err := resolve(t, home)
		if err != nil {
			t.Fatal(err)
		}
		if err := os.Remove("config.toml"); err != nil {
			t.Fatal(err)
		}
		flagged, _ := resolve(t, home+"--"+flag.Name+"="+strings.Trim(value, `"`))
		usual, _ := resolve(t, home)
		for _, s := range []*Settings{&filed, &flagged, &usual} {
			s.fromFile, s.overridden = nil, nil
		}
		if isDefault := flag.Name == "no-fast-synch"; !reflect.DeepEqual(filed, flagged) || reflect.DeepEqual(filed, usual) != isDefault {
			t.Errorf("%s = %s gives %+v, and the flag %+v", flag.Name, value, filed, flagged)
		}
	})
}

func TestTheFilesOfHTTPSGoTogetherAndAreBesideTheFile(t *testing.T) {
	home := withFile(t, "tls-cert = 'tls/cert.pem'\ntls-key = '/etc/key.pem'")
	s, err := resolve(t, home)
	if err != nil || s.TLSCert != filepath.Join(filepath.Dir(s.ConfigFile), "tls", "cert.pem") || s.TLSKey != "/etc/key.pem" {
		t.Errorf("got %q and %q, %v", s.TLSCert, s.TLSKey, err)
	}
	if _, err := resolve(t, home+"--tls-key="); err == nil || !strings.Contains(err.Error(), "go together") {
		t.Errorf("half of the pair gives %v", err)
	}
}

func TestAFlagWinsOverAVariableAndThatOverTheFile(t *testing.T) {
	home := withFile(t, "namespace = 'file'\npeer = ['f:1', 'f:2']\noffline = true\nno-batch = true\nfast-synch = true\nquiet = true\ntrace = true")
	for line, want := range map[string]string{
		"": "file [f:1 f:2] true 1 true -1 true",
		"EXO_ZENOH_NAMESPACE=env EXO_BOOTSTRAP_PEERS=e:1 EXO_OFFLINE=false EXO_MAX_CONCURRENT_REQUESTS=4 EXO_FAST_SYNCH=no EXO_TRACING_ENABLED=0": "env [e:1] false 4 false -1 false",
		"EXO_ZENOH_NAMESPACE=env --namespace flag --peer c:1 --offline=false --no-batch=false --no-fast-synch -v --trace=false":                   "flag [c:1] false 0 false 1 false",
	} {
		s, err := resolve(t, home+line)
		if got := fmt.Sprintf("%s %v %v %v %v %v %v", s.Namespace, s.Peers, s.Offline, s.MaxBatch, s.FastSynch, s.Verbosity, s.Trace); err != nil || got != want {
			t.Errorf("%s: got %s, %v", line, got, err)
		}
	}
}

func TestTheFileAppliesToOtherCommands(t *testing.T) {
	if _, err := resolve(t, withFile(t, "offline = true\napi-port = 7")); err != nil {
		t.Fatal(err)
	}
	if s, err := FromEnvironment(); err != nil || !s.Offline || s.APIPort != 7 {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestModelsOnTheCommandLineReplaceThoseInTheFile(t *testing.T) {
	s, err := resolve(t, withFile(t, "models = ['org/big', './mine']\ndraft = '~/small'\nkv-bits = 8"))
	if want := []string{"org/big", filepath.Join(filepath.Dir(s.ConfigFile), "mine")}; err != nil || !slices.Equal(s.Models, want) || s.Draft != "/home/ann/small" || s.KVBits != 8 {
		t.Errorf("got %v with %q, %v", s.Models, s.Draft, err)
	}
	if s, err = defaultFlags().Resolve("org/other"); err != nil || !slices.Equal(s.Models, []string{"org/other"}) || s.Draft != "" || s.KVBits != 0 {
		t.Errorf("got %v with %q, %v", s.Models, s.Draft, err)
	}
}

func TestTheFileReadsAsPeopleSaveIt(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split("api-port=7\r\nkeep-alive='1h'\r\nno-worker=true", ""), "\x00") + "\x00"
	for _, text := range []string{
		"\ufeffAPI_PORT = 7\r\nKeepAlive = \"1h\"\r\n\r\nno_worker = True\r\n",
		"\"api-port\" = \" 7 \"\n--keep-alive = '1h' # r\xe9gl\xe9\nNo-Worker\u00a0= \"TRUE\"",
		utf16,
	} {
		if s, err := resolve(t, withFile(t, text)); err != nil || s.APIPort != 7 || s.KeepAlive != time.Hour || !s.NoWorker {
			t.Errorf("%q: got %+v, %v", text, s, err)
		}
	}
}

func TestAFileForPythonExoStopsNothing(t *testing.T) {
	if s, err := resolve(t, withFile(t, "")); err != nil || len(s.Warnings) > 0 {
		t.Errorf("got %v, %v", s.Warnings, err)
	}
	s, err := resolve(t, withFile(t, "theme = 'dark'\n[[cards]]\nsize = 3"))
	if err != nil || len(s.Warnings) != 2 || !strings.Contains(s.Warnings[1], `config.toml:3: unknown key "cards.size" is ignored`) {
		t.Errorf("got %q, %v", s.Warnings, err)
	}
}

func TestMistakesInTheFileAreNamedByLine(t *testing.T) {
	for text, want := range map[string]string{
		"\nbind = 127.0.0.1":                      `:2: not valid TOML`,
		"# Mine\n\napi-prot = 1":                  `:3: unknown key "api-prot"; did you mean "api-port"?`,
		"peers = ['a:1']":                         `:1: unknown key "peers"; did you mean "peer"?`,
		"[network]\napi-port = 1":                 `:2: api-port belongs before the first [table]`,
		"api-port = 70000":                        `:1: api-port must be a port from 0 to 65535, not "70000"`,
		"keep-alive = 300":                        `:1: keep-alive must be a time with its unit`,
		"offline = 'maybe'":                       `:1: offline must be true or false`,
		"namespace = ['a']":                       `:1: namespace must be a string`,
		"bind = 'studio'\noffline = true":         `:1: bind must be an IP address`,
		"peer = [\n'a:1',\n'studio']":             `:1: peer must be HOST:PORT`,
		"mesh-port = 1\nzenoh_port = 2":           `:2: mesh-port is set on line 1 already`,
		"threads = 1\nthreads = 2":                `:2: not valid TOML`,
		"fast-synch = true\nno-fast-synch = true": `:2: fast-synch and no-fast-synch exclude each other`,
	} {
		_, err := resolve(t, withFile(t, text)+"--bind 127.0.0.1")
		if err == nil || !strings.Contains(err.Error(), "config.toml"+want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestTheModelsFolderComesFromTheFlagThenTheVariableThenTheFile(t *testing.T) {
	home := withFile(t, `Models_Dir = "weights"`)
	here, _ := os.Getwd()
	for _, test := range [][2]string{
		{"", filepath.Join(here, "weights")}, {"EXO_DEFAULT_MODELS_DIR=/variable", "/variable"}, {"EXO_DEFAULT_MODELS_DIR=/variable --models-dir=/flag", "/flag"},
	} {
		if s, err := resolve(t, home+test[0]); err != nil || s.DefaultModelsDir != test[1] {
			t.Errorf("%q gives %s, %v", test[0], s.DefaultModelsDir, err)
		}
	}
}
