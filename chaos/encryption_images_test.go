//go:build root && clients && linux

package chaos

import (
	"fmt"
	"image/color"
	"net/http"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
	"exo/chaos/internal/wiretap"
)

func TestACaptureOfAVisionModelShowsNothing(t *testing.T) {
	rig.Fetch(t, smolVLM)
	circle := shapeImage(t, color.RGBA{220, 0, 0, 255}, func(x, y int) bool { return x*x+y*y < 50*50 })
	var tokens int
	traffic := eavesdrop(t, 2, closed(t), func(nodes []*rig.Node) {
		tokens = askEach(nodes, "Pipeline", about(circle, "Does it show that"+confidence+"?", 4))
	})
	secrets := secretsIn(t, smolVLM)
	for name, secret := range wiretap.SecretsOf(string(circle[len(circle)/2:][:32])) {
		secrets["of the picture, "+name] = secret
	}
	wantSealed(t, traffic, secrets, tokens*hiddenBytes, 0)
}

func TestACaptureOfAnImageModelShowsNothing(t *testing.T) {
	const model, leastBytes = "tiny/flux-dev", 16 << 10 // Far more than handshakes take.
	traffic := eavesdrop(t, 2, closed(t, makeTinyImages(t).holder()...), func(nodes []*rig.Node) {
		nodes[0].PlaceAs(api.Placement{Model: model, MinNodes: 2})
		for _, n := range nodes {
			n.AwaitReady()
			_, err := n.API.Send(http.MethodPost, "/v1/images/generations", fmt.Appendf(nil,
				`{"model": %q, "prompt": %q, "size": "96x64", "advanced_params": {"num_inference_steps": 3, "num_sync_steps": 1}}`, model, confidence))
			rig.Check(t, err)
		}
	})
	secrets := wiretap.SecretsOf(confidence)
	secrets["a PNG file"] = []byte("\x89PNG\r\n\x1a\n")
	wantSealed(t, traffic, secrets, leastBytes, 0)
}
