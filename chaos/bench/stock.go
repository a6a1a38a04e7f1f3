package main

import (
	"net/http"
	"os"
	"os/exec"

	"exo/chaos/internal/api"
	"exo/chaos/internal/rig"
)

// measureStock compares exo with stock MLX. That takes seconds a token, in prefill too, and hardly varies,
// so it runs the shortest chat once.
func measureStock(b *bench) {
	const name, tokens = "Decode beside stock MLX: ", 6
	chat := b.chat(tokens, api.Message{Role: "system", Content: "Tell a story."})
	rate := func(server api.Client, model string) float64 {
		chat.Model = model
		r := b.ask(server, chat, nil)
		if r.Usage.CompletionTokens != tokens {
			b.Fatalf("asked for %d tokens, and got %v", tokens, r.Answer)
		}
		return r.decodeRate()
	}

	untuned := b.place("Pipeline", []rig.Option{noSpeculation, noPrefixCache, rig.Env("EXO_CPU_KERNELS", "off")})
	withoutKernels := b.recordRate(name+"exo without its kernels", rate(untuned.API, b.model.id()))
	mlxServer := b.recordRate(name+"mlx_lm.server", rate(b.startMLXServer(), "default_model"))

	n := b.serve(plain...)
	b.repeat(func() {
		ours := b.recordRate(name+"exo", b.decodeRate(n))
		b.recordRatio(name+"against exo without its kernels", ours/withoutKernels, goal{atLeast: 40})
		b.recordRatio(name+"against mlx_lm.server", ours/mlxServer, goal{})
	})
}

func (b *bench) startMLXServer() api.Client {
	cmd := exec.Command(python(b), "-m", "mlx_lm.server", "--model", b.model.dir(b))
	cmd.Env = append(os.Environ(), "HF_HUB_OFFLINE=1")
	return api.Client{URL: "http://" + startServer(b, cmd), HTTP: &http.Client{Timeout: patience}}
}
