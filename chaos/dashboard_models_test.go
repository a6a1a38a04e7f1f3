//go:build clients

package chaos

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

func variantOf(model string) string { return fmt.Sprintf(".variant[data-model=%q]", model) }

func TestDashboardFindsModels(t *testing.T) {
	silentHub := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(silentHub.Close)
	node := rig.OnLoopback(t).Start("a", rig.Args("--no-worker"), rig.Downloading(), rig.Env("HF_ENDPOINT", silentHub.URL), rig.Env("HF_TOKEN", "not-the-developers"))
	page := browser.Open(t, node.API.URL+"/#/models")
	search := func(text string) { page.Type("#model-search input", text) }

	search("HuggingFaceTB/SmolLM2-135M")
	page.See("#pasted strong", "^HuggingFaceTB/SmolLM2-135M$")
	search("https://huggingface.co/someone/new-model?library=mlx")
	page.See("#pasted strong", "^someone/new-model$")
	page.See("#hub", "Searching")
	search(rig.Model + "?library=mlx")
	page.See(variantOf(rig.Model), "")
	page.Miss("#pasted, #hub p, .variant:not([data-model*='135M'])")

	page.Choose("[name=format]", "GGUF")
	page.Miss(variantOf(rig.Model))
	page.See(".variant.twin", "GGUF")
	page.Choose("[name=format]", "MLX")
	page.Miss(".variant.twin")
	page.See(variantOf(rig.Model), "")

	search("next 80b")
	page.See(".variant", `Thinking\s+4bit`)
	page.See(".variant", `Instruct\s+4bit`)
	search("\b")
	page.See(variantOf(rig.Model), "")
	page.Await(`[...document.querySelectorAll(".variants")].every(({children}) =>
		new Set([...children].map((button) => button.innerText)).size === children.length)`)

	search("llama3.2 3b 8bit")
	page.Miss(".variant:not([data-model*='3.2-3B'][data-model*='8bit'])")
	page.Click(".star", "")
	page.See("#catalogue h2", "Favourites")
	search("llama3")
	page.See(".variant[data-model*='Llama-3.1']", "")
	page.Click(".star[aria-pressed=true]", "")
	page.Miss("#section-Favourites")
}

func TestDashboardShowsWhatFitsAsNodesAreDrainedAndLeave(t *testing.T) {
	c := rig.OnLoopback(t)
	front, a, b := c.Start("front", rig.Args("--no-worker")), c.Start("a"), c.Start("b")
	c.Settle()
	front.Pin("first", rig.Model, []*rig.Node{a}, 0, 30)
	page := browser.Open(t, front.API.URL+"/#/models")

	page.Click(variantOf(rig.Model), "ready")
	page.See("#already-loaded", "1 instance already")
	page.See(".ways button", "Load another")
	page.See("#launch footer", "Already on the disk of")
	page.Miss("#launch [data-action=start-download]")
	page.Click("#launch [data-action=close]", "")

	huge := `.variant.unfit[title*="free memory is"][data-model*="DeepSeek"]`
	page.Click(huge, "")
	page.See("#launch .alert", "cannot be placed")
	// Free memory moves between the two calculations, but it is never all there is.
	page.Await(fmt.Sprintf(`((free) => Math.abs(free(document.querySelector(%q).title) - free(document.querySelector("#launch .alert").textContent)) < 0.5)(
		(text) => /free memory is ([\d.]+) GiB/.exec(text)[1])`, huge))

	other := page.Tab(front.API.URL + "/#/access")
	other.Click("#member-"+a.ID+" button", "^Drain")
	other.Click("#confirm-yes", "")
	other.See("#member-"+a.ID+" .badge", "^drained$")
	other.Click("nav a", "Cluster")
	other.See(".instance[data-state=ready] .shards", b.ID[:4])
	other.Click("#node-"+a.ID+" summary", "drained")
	other.Click("#node-"+a.ID+" button", "Undo drain")
	other.Miss("#node-" + a.ID + " .badge.waiting")

	other.Click("nav a", "Models")
	other.See("#catalogue h2", "Fits now")
	a.Kill()
	b.Kill()
	other.Miss(".variant.fits:not([data-model$='135M-Instruct'])")
}

func TestDashboardManagesAliasesAndAdaptersAndCountsTheirUse(t *testing.T) {
	skipUnlessMLX(t)
	folder := filepath.Join(t.TempDir(), "pirate")
	writeAdapter(t, folder)
	c := rig.OnLoopback(t)
	a := c.Start("a")
	c.Settle()
	adapter := strings.Fields(a.MustExo("pull", folder))[0]
	front := c.Start("front", rig.Args("--no-worker"))
	c.Settle()
	page := browser.Open(t, front.API.URL+"/#/models")

	page.See("#adapters li", "pirate.*runs on "+rig.Model)
	page.Miss(variantOf(adapter))
	page.Click("nav a", "Downloads")
	page.Click(".downloads button", "^pirate")
	page.See("#launch [data-adapter]", "LoRA adapter.*runs on "+rig.Model)
	page.Click("#launch button", "Make an alias")
	page.Type("#alias [name=name]", "arr")
	page.Type("#alias [name=system]", "<b>Be brief.</b>")
	page.Type("#alias [name=stop]", `\n\n`)
	page.Type("#alias [name=max_tokens]", "3")
	page.Type("#alias [name=repetition_context_size]", "99999999999\r")
	if problem := page.See("#alias-problem", "must be"); !strings.HasPrefix(problem, "Repetition window: ") {
		t.Errorf("the form says %q", problem)
	}
	page.Complaints()
	page.Type("#alias [name=repetition_context_size]", "8\r")
	page.See("#toasts", "Saved the alias arr")

	page.Click("nav a", "Aliases")
	page.See("#aliases li:not(:has(b))", "arr.*"+adapter+" · most tokens 3 · repetition window 8 · 1 stop string.*<b>Be brief")
	page.Click("#aliases button", "Edit")
	awaitValue(page, "#alias [name=stop]", `\n\n`)
	page.Type("#alias [name=max_tokens]", "1\r")
	page.See("#aliases li", "most tokens 1 · repetition window 8")
	page.Click("button", "New alias")
	page.Type("#alias [name=name]", "ARR")
	page.Type("#alias [name=model]", rig.Model+"\r")
	page.See("#confirm", "an alias arr already")
	page.Click("#confirm button", "Cancel")
	page.Click("#alias [data-action=close]", "")

	page.Click("#aliases button", "Chat")
	page.Type("#prompt", "Hello.\r")
	page.See(finishedAnswer, "arr on one node.*cut off at its limit")
	page.See("#chat-model:has(optgroup[label=Aliases] :checked):has(optgroup[label='LoRA adapters'])", "pirate")

	page.Click("nav a", "Access")
	page.See("#keys li", "without a key.*requests? .* 1 out")
	page.Type("#key-form [name=name]", "editor\r")
	key := page.See("#secret code", "exo-key-")
	page.Click("#secret [data-action=close]", "")
	page.See("#key-of-editor", "unused")
	for _, node := range []*rig.Node{front, a} {
		node.API.Key = key
		c.Await("the key to be known", func() bool { _, err := node.API.NodeID(); return err == nil })
		node.Ask(rig.Counting(4))
	}
	page.See("#key-of-editor", `2 requests · \d+ tokens in, 8 out`)

	page.Click("nav a", "Integrations")
	page.Choose("#integration-model", "pirate")
	page.See(".setups pre", adapter)
	page.Click("nav a", "Aliases")
	page.Click("#aliases button", "Delete")
	page.Click("#confirm-yes", "")
	page.See("#aliases .empty", "No aliases")
	page.Click("nav a", "Integrations")
	page.See(".setups pre", rig.Model)
	awaitValue(page, "#integration-model", rig.Model)
}
