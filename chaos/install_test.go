//go:build root && clients && linux

package chaos

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"exo/chaos/internal/api"
	"exo/chaos/internal/proc"
	"exo/chaos/internal/rig"
)

// githubStandIn serves conda-forge's uv and Python in the shapes of their releases on GitHub, and returns the
// variables that point to them.
func githubStandIn(t *testing.T, fetched *atomic.Int64) []string {
	dir := rig.Cached(t, rig.CachePath(t, "tests-uv-and-python"), func(draft string) {
		runIn(t, ".", "sh", "-ec", `mkdir "$0" && cd "$0"
			micromamba create -q -y -p ./uv --override-channels -c conda-forge uv=0.12
			micromamba create -q -y -p ./python --override-channels -c conda-forge python=3.13
			tar -czf uv.tar.gz uv/bin/uv && tar -czf python.tar.gz python && rm -r uv python`, draft)
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/pythons.json" {
			fmt.Fprintf(w, `{"python": {"name": "cpython", "arch": {"family": "x86_64"}, "os": "linux", "libc": "gnu",
				"major": 3, "minor": 13, "patch": 0, "url": "http://%s/python.tar.gz"}}`, r.Host)
		} else if content, err := os.ReadFile(filepath.Join(dir, filepath.Base(r.URL.Path))); err == nil {
			fetched.Add(int64(len(content)))
			_, _ = w.Write(content)
		}
	}))
	t.Cleanup(server.Close)
	uv, err := os.ReadFile(filepath.Join(dir, "uv.tar.gz"))
	rig.Check(t, err)
	return []string{
		fmt.Sprintf("EXO_UV_URL=%s/uv.tar.gz#sha256=%x", server.URL, sha256.Sum256(uv)),
		"UV_PYTHON_DOWNLOADS_JSON_URL=" + server.URL + "/pythons.json",
	}
}

// countingProxy passes HTTPS through, to count what pip and exo download.
func countingProxy(t *testing.T, fetched *atomic.Int64) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		far, err := net.DialTimeout("tcp", r.Host, time.Minute)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.Close()
		}()
		_, _ = io.Copy(io.MultiWriter(near, counter{fetched}), far)
	}))
	t.Cleanup(server.Close)
	return "HTTPS_PROXY=" + server.URL
}

type counter struct{ *atomic.Int64 }

func (c counter) Write(data []byte) (int, error) {
	c.Add(int64(len(data)))
	return len(data), nil
}

// inRoot runs a shell command as an ordinary user, with mounts and processes that end with it.
func inRoot(root, command string, env ...string) *exec.Cmd {
	// The shell stays, since a process that changes its user no longer gets a signal when its parent dies.
	const enter = `mount --rbind /dev "$0/dev" && mount --rbind /sys "$0/sys" && mount -t proc proc "$0/proc" &&
		chroot --userspec 1000:1000 "$0" sh -c "$1"; exit`
	cmd := exec.Command("unshare", "--mount", "--pid", "--kill-child", "sh", "-c", enter, root, command)
	cmd.Env = append([]string{"PATH=/usr/sbin:/usr/bin", "HOME=/home/ann"}, env...)
	return cmd
}

func TestThePackageAnswersOnABareDebianWithTheTunedKernels(t *testing.T) {
	const model, certificates = "HuggingFaceTB/SmolLM2-135M-Instruct", "/etc/ssl/certs/ca-certificates.crt"
	t.Setenv("IMAGE", "off")
	dist, root := t.TempDir(), filepath.Join(t.TempDir(), "root")
	runIn(t, "..", "just", "release", dist, "linux/amd64")
	runIn(t, dist, "sh", "-ec", `mmdebstrap --quiet --variant apt --include ca-certificates bookworm "$0"
		cp exo_*.deb "$0/tmp" && chroot "$0" sh -c 'apt-get install -qy /tmp/exo_*.deb'
		chroot "$0" useradd --create-home --uid 1000 ann
		cp --remove-destination /etc/hosts /etc/resolv.conf "$0/etc" && cp "$1" "$0$1"`, root, certificates)
	if found, _ := inRoot(root, "for p in exo go python3 uv cc c++; do command -v $p; done").CombinedOutput(); string(found) != "/usr/bin/exo\n" {
		t.Fatalf("the system has:\n%s", found)
	}

	gguf := rig.GGUF(model, "Q8_0")
	rig.Fetch(t, gguf)
	runIn(t, root, "install", "-D", "--mode=644", rig.GGUFFile(t, gguf), "gguf/"+model+"-GGUF/model-Q8_0.gguf")

	var tools, rest atomic.Int64
	env := append(githubStandIn(t, &tools), countingProxy(t, &rest), "NO_PROXY=127.0.0.1", "PIP_CERT="+certificates, "EXO_LMSTUDIO_DIRS=/gguf")
	began := time.Now()
	node, err := proc.Start(inRoot(root, "exec exo run --bind 127.0.0.1 --api-port 0 --mesh-port 0 --no-discovery "+model, env...))
	rig.Check(t, err)
	defer func() {
		node.Signal(syscall.SIGKILL)
		node.ExitCode()
	}()
	for !strings.Contains(node.Output(), model+" is ready") {
		if time.Sleep(100 * time.Millisecond); node.Exited() || time.Since(began) > 20*time.Minute {
			t.Fatal(node.Output())
		}
	}
	url := regexp.MustCompile(`api=(\S+)`).FindStringSubmatch(node.Output())[1]
	wantAnswer := func(model, logged string) {
		answer, err := api.Client{URL: url, HTTP: http.DefaultClient}.Send("POST", "/v1/chat/completions", []byte(`{"model": "`+model+`", "temperature": 0,
			"max_tokens": 12, "messages": [{"role": "user", "content": "What is the capital of France?"}]}`))
		if log := node.Output(); err != nil || !strings.Contains(string(answer), "Paris") || !strings.Contains(log, logged) || strings.Contains(log, "SLOW") {
			t.Fatalf("got %s, %v, after:\n%s", answer, err, log)
		}
		t.Logf("%s has answered after %.0f s, %d MB of uv and Python, and %d MB of packages and weights", model, time.Since(began).Seconds(), tools.Load()/1e6, rest.Load()/1e6)
	}
	wantAnswer(model, "CPU kernels: a") // AVX2 or better.
	wantAnswer(gguf, "using the build for any processor")
}
