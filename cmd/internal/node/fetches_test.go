package node

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"exo/core/cluster"
	"exo/core/effect"
	"exo/core/input"
	"exo/storage/models"
	"exo/transport"
)

type admitAll struct{ transport.Gate }

func (admitAll) Verdict(cluster.NodeID, cluster.Credentials) cluster.Verdict { return cluster.Admitted }

// BenchmarkVerifiedCopy moves a file between two stores over QUIC on loopback. The targets are 200 MB/s,
// and 64 MB of heap for both ends, whatever the size of the file.
func BenchmarkVerifiedCopy(b *testing.B) {
	const model, name, size = "model", "model.safetensors", 256 << 20
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	node := func(dir string) (*Node, cluster.NodeID) {
		n := &Node{models: models.New(models.Config{DefaultDir: dir, Offline: true})}
		identity, err := transport.LoadIdentity(filepath.Join(b.TempDir(), "key"))
		check(err)
		n.mesh, err = transport.Listen(transport.Config{
			Identity: identity, Bind: netip.MustParseAddr("127.0.0.1"), Emit: func(input.Input) {}, Files: n.models.Serve,
			Gate: admitAll{}, Local: netip.Addr.IsLoopback,
		})
		check(err)
		b.Cleanup(n.mesh.Close)
		return n, identity.ID
	}
	root, content := b.TempDir(), make([]byte, size)
	manifest := fmt.Appendf(nil, `{"format": 1, "files": [{"path": %q, "size": %d, "hash": "%x"}]}`, name, size, sha256.Sum256(content))
	dir := filepath.Join(root, model)
	check(errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(filepath.Join(dir, name), content, 0o644),
		os.WriteFile(filepath.Join(dir, ".exo-manifest.json"), manifest, 0o644)))
	giver, id := node(root)
	taker, _ := node(b.TempDir())
	from := taker.source(effect.Source{Peer: id, Addr: giver.mesh.Addr().String()})
	transfer, err := taker.models.Open(b.Context(), cluster.Card{Model: model}, []cluster.Share{cluster.WholeModel}, from)
	check(err)

	b.SetBytes(size)
	defer reportPeakHeap(b)()
	for b.Loop() {
		check(transfer.Copy(b.Context(), name, from))
		check(os.Remove(filepath.Join(transfer.Dir, name)))
	}
}

// reportPeakHeap watches how far the heap grows, garbage included, until stop is called.
func reportPeakHeap(b *testing.B) (stop func()) {
	heap := func() int64 {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	runtime.GC()
	before, peak, quit := heap(), int64(0), make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(5 * time.Millisecond):
				peak = max(peak, heap())
			case <-quit:
				return
			}
		}
	}()
	return func() {
		quit <- struct{}{}
		b.ReportMetric(float64(peak-before)/1e6, "peak-heap-MB")
	}
}
