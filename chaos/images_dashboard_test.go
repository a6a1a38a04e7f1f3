//go:build clients

package chaos

import (
	"bytes"
	"encoding/base64"
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

func (dir tinyImages) testDashboard(t *testing.T) {
	node := rig.OnLoopback(t).Start("a", dir.holder()...)
	page := browser.Open(t, node.API.URL+"/#/chat")
	page.See("[placeholder='Describe an image']", "")
	page.Miss("[name=temperature]")
	page.Click("[aria-controls=controls]", "")
	browser.Eval[string](page, `settings.image_size.appendChild(new Option("64x64", "64x64", true, true)).value`) // A CPU takes long over more.
	page.Type("[name=image_num_inference_steps]", "12")
	page.Type("[name=image_seed]", "7")
	page.Type("#prompt", "a cat\r")
	page.See(".assistant[aria-busy=true] figure.partial", "Preview")
	page.See(finishedAnswer, "flux-dev on one node · 64x64 · seed 7")

	page.Click(finishedAnswer+" .frame", "")
	page.Click("#lightbox button", "Download")
	if saved, err := png.DecodeConfig(bytes.NewReader(page.Downloaded("image.png"))); err != nil || saved.Width != 64 {
		t.Errorf("the saved image is %d pixels wide (%v)", saved.Width, err)
	}
	page.Click("#lightbox button", "Close")

	page.Click(finishedAnswer+" button", "Edit this")
	page.See("#original img", "")
	page.Upload("#attach-files", filepath.Join(string(dir), "original.png"))
	page.See("#original:has(img[src$='"+dir.endOfOriginal(t)+"'])", "")
	page.Type("[name=image_num_inference_steps]", "1")
	page.Type("#prompt", "make it blue\r")
	page.See(finishedAnswer, "flux-kontext on one node · 64x64")

	page.See("#conversations", "flux-kontext on one node") // The list is drawn from what has been saved.
	page.Reload()
	page.See("#messages:has(.user img):has(.assistant ~ .assistant img)", "make it blue")
	page.Miss(".problem")
}

// endOfOriginal returns how a data URL of the original ends.
func (dir tinyImages) endOfOriginal(t *testing.T) string {
	file, err := os.ReadFile(filepath.Join(string(dir), "original.png"))
	rig.Check(t, err)
	text := base64.StdEncoding.EncodeToString(file)
	return text[len(text)-40:]
}
