//go:build clients

package chaos

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

const streamingAnswer = ".assistant[aria-busy=true]"

// The steps share a node and a browser. Each opens a chat of its own.
func TestDashboardChatInDailyUse(t *testing.T) {
	node := rig.OnLoopback(t).Start("a")
	page := browser.Open(t, node.API.URL+"/#/chat")
	open := func(id string, texts ...string) {
		importChat(t, page, id, 1, texts...)
		page.Click("#conversations a", id)
		page.See("#conversations [aria-current]", id)
	}
	for _, step := range []func(*testing.T, *rig.Node, *browser.Page, func(string, ...string)){
		drawsFormulas, loadsOnlyTheChosenModel, keepsFilesFromSpoilingAChat, stopsAndKeepsTheFocus, closesItsDrawers, outlivesItsPageAndItsNode,
	} {
		step(t, node, page, open)
	}
}

func drawsFormulas(_ *testing.T, _ *rig.Node, page *browser.Page, open func(string, ...string)) {
	open("formulas", "Why?", "$$\na\n=\nb\n+ c\n- d \\\\[4pt] \\text{50\\%} \\pmod n\n$$\n\n| p |\n|-|\n| $P(A|B)$ |\n\nthe $n$th")
	page.See(".prose math[display]", `^a=b\+c−d50%\(modn\)$`)
	page.See(".prose td math", `^P\(A\|B\)$`)
	page.See(".prose p:has(math)", "^the nth$")
	page.Miss(".prose :is(h1, li, code)")
}

func loadsOnlyTheChosenModel(t *testing.T, node *rig.Node, page *browser.Page, open func(string, ...string)) {
	node.MustExo("alias", "second", rig.Model)
	open("picker", "Hello.", "Hi.")
	page.See("#chat-model", "second")
	page.Await(`(document.getElementById("chat-model").focus(), true)`)
	page.Press("sec")
	awaitValue(page, "#chat-model", "second")
	if loaded := node.State().Instances; len(loaded) > 0 {
		t.Fatalf("before the picker was left, it loaded %v", loaded)
	}
	page.Click("#prompt", "")
	page.See("#model-state", "Ready")
	if loaded := node.State().Instances; len(loaded) != 1 {
		t.Fatalf("it loaded %v", loaded)
	}
	reloadSaved(page, `"model":"second"`)
	awaitValue(page, "#chat-model", "second")
}

func keepsFilesFromSpoilingAChat(t *testing.T, _ *rig.Node, page *browser.Page, open func(string, ...string)) {
	open("files", "Hello.", "Hi.")
	var picture bytes.Buffer
	rig.Check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))))
	attach := func(name string, content []byte) {
		path := filepath.Join(t.TempDir(), name)
		rig.Check(t, os.WriteFile(path, content, 0o600))
		page.Upload("#attach-files", path)
	}
	attach("grey.png", picture.Bytes())
	page.See("#attachment-problem", "reads only text, so it will not see grey.png")
	attach("book.txt", bytes.Repeat([]byte("Call me Bo. "), 50_000))
	page.See("#attachment-problem", "With book.txt the chat has about 150,0.. tokens, and .* takes 8,192")
	page.Reload() // A browser stores a value this large apart, and reads it late.
	page.See("#attachment-problem", "grey.png.*book.txt")
	page.Type("#prompt", "Read these.\r")
	page.See(finishedAnswer+" .problem", "too long for this model")
	page.Complaints()
	reloadSaved(page, "overflowed")
	page.See("#conversations [aria-current]", "files")
	page.Type("#prompt", "Never mind.\r")
	page.See(finishedAnswer, "tok/s")

	page.Click("[aria-controls=controls]", "")
	page.Click("#controls button", "Save as Markdown")
	if saved := page.Downloaded("files.md"); !bytes.Contains(saved, []byte("](data:image/png;base64,")) {
		t.Errorf("the picture is not in %.200s", saved)
	}

	page.Click(".user:has(img) button", "^Edit$")
	page.Click(".editing button", "Image 1")
	page.Click(".editing button", "book.txt")
	page.Type(".editing textarea", " ")
	page.Click(".editing button", "Send again")
	page.See("#toasts .error", "cannot be empty")
	page.Type(".editing textarea", "Just talk.")
	page.Click(".editing button", "Send again")
	page.Click("#confirm-yes", "")
	page.Miss(".user img, .user summary, .assistant .problem")
	page.See(finishedAnswer, "tok/s")
}

// startCounting starts an answer that goes on for minutes.
func startCounting(page *browser.Page, open func(string, ...string), id string) {
	open(id, "Count to 5000.", "**1**, 2, 3, 4,")
	if browser.Eval[bool](page, "controls.hidden") {
		page.Click("[aria-controls=controls]", "")
	}
	page.Type("#settings [name=max_tokens]", "7000")
	page.Click(finishedAnswer+" button", "Continue")
	page.See(streamingAnswer+" .prose", " 6,")
}

func stopsAndKeepsTheFocus(_ *testing.T, node *rig.Node, page *browser.Page, open func(string, ...string)) {
	startCounting(page, open, "focus")
	page.Await(`document.activeElement.matches("` + streamingAnswer + `")`)
	page.Click("#stop", "")
	page.See(finishedAnswer, "stopped")
	page.See("#prompt:focus", "")

	page.Click(finishedAnswer+" button", "Delete")
	page.See(".user:focus", "")
	page.Type("#prompt", "Write a long story.")
	node.SignalRunner(syscall.SIGSTOP) // So that the answer cannot end by itself.
	defer node.SignalRunner(syscall.SIGCONT)
	page.Click("#send", "")
	page.See(streamingAnswer, "")
	page.Press("\x1b")
	page.See(finishedAnswer, "stopped")
}

func closesItsDrawers(_ *testing.T, _ *rig.Node, page *browser.Page, _ func(string, ...string)) {
	page.Resize(375, 700)
	defer page.Resize(1280, 900)
	page.See("#chat-model", "")
	page.Await(`document.getElementById("chat-model").selectedOptions[0].text === "SmolLM2-135M-Instruct"`)
	page.Miss("#history")
	page.Click("[aria-controls=history]", "")
	page.Type("#history-search", "no such words")
	page.See("#conversations .empty", "No chat has these words")
	page.Type("#history-search", "\b")
	page.Click("#conversations [aria-current]", "")
	page.Miss("#history")
}

func outlivesItsPageAndItsNode(_ *testing.T, node *rig.Node, page *browser.Page, open func(string, ...string)) {
	startCounting(page, open, "reload")
	reloadSaved(page, " 6,.*page closed")
	page.See(finishedAnswer, "6,.*cut off when its page closed")

	cut := page.See(finishedAnswer+" .prose", "6,")
	page.Click(finishedAnswer+" button", "Continue")
	page.See(streamingAnswer+" .prose", regexp.QuoteMeta(cut)+`.*\d`)
	page.Miss(".assistant .problem")
	node.Kill()
	page.See(streamingAnswer+" footer", "Reconnecting")
	page.Click("#stop", "")
	page.See(finishedAnswer+" .prose strong", "1")
	page.Click("#conversations a", "formulas")
	page.See(".prose .plain", `\$\$`)
	page.Click(finishedAnswer+" button", "Regenerate")
	page.See("#toasts .error", "This node does not answer")

	node.Start("--api-port", node.API.URL[strings.LastIndex(node.API.URL, ":")+1:])
	page.See(".prose math[display]", "a=b")
	page.Miss(".prose .plain")
	page.Leave()
}
