//go:build clients

package chaos

import (
	"bytes"
	"context"
	"encoding/base64"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"exo/chaos/internal/api"
	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

const smolVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"

// shapeImage returns a shape on white. The image is wide, so the model cuts it into 5 tiles and not 17.
func shapeImage(t *testing.T, ink color.Color, inside func(x, y int) bool) []byte {
	img := image.NewRGBA(image.Rect(0, 0, 512, 128))
	for y := range 128 {
		for x := range 512 {
			if img.Set(x, y, color.White); inside(x-192, y-64) {
				img.Set(x, y, ink)
			}
		}
	}
	var file bytes.Buffer
	rig.Check(t, png.Encode(&file, img))
	return file.Bytes()
}

func about(img []byte, question string, tokens int) api.Chat {
	return api.Chat{Model: smolVLM, MaxTokens: tokens, Messages: []api.Message{{
		Role: "user", Content: question, Image: "data:image/png;base64," + base64.StdEncoding.EncodeToString(img),
	}}}
}

func TestSmolVLMTellsImagesApartOnOneNodeAndOnTwo(t *testing.T) {
	rig.Fetch(t, smolVLM)
	circle := shapeImage(t, color.RGBA{220, 0, 0, 255}, func(x, y int) bool { return x*x+y*y < 50*50 })
	square := shapeImage(t, color.RGBA{0, 0, 220, 255}, func(x, y int) bool { return max(x, -x, y, -y) < 45 })
	const question = "What colour and shape do you see?"
	c := rig.OnLoopback(t)
	a, b := c.Start("a"), c.Start("b")
	c.Settle()

	for _, nodes := range []int{1, 2} {
		id := a.PlaceAs(api.Placement{Model: smolVLM, MinNodes: nodes, Sharding: "Pipeline"})
		if _, instance := b.AwaitReady(); len(instance.Ranks) != nodes {
			t.Fatalf("it has %+v", instance)
		}
		red, blue := strings.ToLower(b.Ask(about(circle, question, 16)).Text), strings.ToLower(b.Ask(about(square, question, 16)).Text)
		if t.Logf("on %d: %q and %q", nodes, red, blue); !strings.Contains(red, "red") || !strings.Contains(blue, "blue") ||
			strings.Contains(red, "blue") || strings.Contains(blue, "red") {
			t.FailNow()
		}
		if nodes == 1 {
			a.Delete(id)
		}
	}

	// The tokens after the kill are right only if the image was encoded again.
	chat := about(circle, "Describe this image in detail.", 48)
	want := b.Ask(chat)
	_, instance := b.AwaitReady()
	kill := sync.OnceFunc(func() { c.Holder(instance.Ranks[0]).SignalRunner(syscall.SIGKILL) })
	got, err := b.API.Stream(context.Background(), chat, func(so api.Answer) {
		if len(so.Tokens) > 0 {
			kill()
		}
	})
	rig.Check(t, err)
	if t.Log(got); b.Metric("exo_resumed_requests_total") == 0 || !strings.Contains(got.Text, "red") || got.Usage.PromptTokens != want.Usage.PromptTokens {
		t.Fatalf("undisturbed, it says %v", want)
	}

	page, file := browser.Open(t, b.API.URL+"/#/chat"), filepath.Join(t.TempDir(), "circle.png")
	rig.Check(t, os.WriteFile(file, circle, 0o600))
	if said := commandLine(t, b)(0, "", "chat SmolVLM --temperature 0 --max-tokens 16 "+file+" "+question, "Attached"); !strings.Contains(strings.ToLower(said), "red") {
		t.Errorf("exo chat says %q", said)
	}
	page.See("#model-state", "Ready")
	page.Click("[aria-controls=controls]", "")
	page.Type("[name=temperature]", "0")
	page.Upload("#attach-files", file)
	page.See("#attachments", "circle.png")
	page.Type("#prompt", question+"\r")
	page.See(".user:has(img)", "What colour")
	page.See(finishedAnswer+" .prose", "[Rr]ed")

	if _, err := b.API.Complete(api.Chat{Model: rig.Model, Messages: chat.Messages}); err == nil || !strings.Contains(err.Error(), "status 400") {
		t.Fatalf("a text model gives %v", err)
	}
}
