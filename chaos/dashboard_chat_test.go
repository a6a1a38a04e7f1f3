//go:build clients

package chaos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

// importChat imports one chat, whose messages are the user's and the model's in turn.
func importChat(t *testing.T, page *browser.Page, id string, updated int64, texts ...string) {
	t.Helper()
	var messages []map[string]string
	for i, text := range texts {
		messages = append(messages, map[string]string{"role": []string{"user", "assistant"}[i%2], "content": text})
	}
	export, err := json.Marshal(map[string]any{"conversations": []any{map[string]any{
		"version": 1, "id": id, "title": id, "updated": updated, "model": rig.Model, "messages": messages,
		"settings": map[string]string{"temperature": "0", "max_tokens": "12"},
	}}})
	rig.Check(t, err)
	path := filepath.Join(t.TempDir(), "chats.json")
	rig.Check(t, os.WriteFile(path, export, 0o600))
	page.Upload("#import-file", path)
}

// openChats returns the chat page, with a chat of one question and its answer open.
func openChats(t *testing.T) (*rig.Node, *browser.Page) {
	node := rig.OnLoopback(t).Start("a")
	page := browser.Open(t, node.API.URL+"/#/chat")
	page.See("#chat-model", "SmolLM2")
	importChat(t, page, "first", 1, "What is the capital of France?", "Lyon, surely.")
	page.Click("#conversations a", "first")
	page.See(finishedAnswer, "Lyon")
	return node, page
}

func awaitValue(page *browser.Page, selector, want string) {
	arguments, _ := json.Marshal([]string{selector, want})
	browser.Eval[bool](page, `(([selector, want]) => document.querySelector(selector)?.value === want || null)(`+string(arguments)+`)`)
}

// reloadSaved reloads once the chats that are stored match a pattern.
func reloadSaved(page *browser.Page, pattern string) {
	browser.Eval[bool](page, `(import("/ui/assets/chat/store.js").then((store) => store.all()).then((all) => window.saved = JSON.stringify(all)),
		/`+pattern+`/.test(window.saved) || null)`)
	page.Reload()
}

func TestDashboardImportsIntoTheOpenChatAndLosesNeitherCopy(t *testing.T) {
	_, page := openChats(t)
	importChat(t, page, "first", 2, "What is the capital of France?", "Lyon, surely.", "And of Italy?", "Rome.")
	page.See("#messages", "Lyon.*Italy.*Rome")
	page.Type("#prompt", "And of Spain?\r")
	page.See(finishedAnswer, "tok/s")
	reloadSaved(page, "Spain.*tok")
	page.See("#messages", "Lyon.*Italy.*Rome.*Spain")

	importChat(t, page, "first", 3, "What is the capital of France?", "Lyon, surely.", "And of Peru?", "Lima.")
	page.See("#toasts", "Imported 1 of 1")
	importChat(t, page, "first", 3, "What is the capital of France?", "Lyon, surely.", "And of Peru?", "Lima.")
	page.See("#toasts", "Imported 0 of 1")
	page.See("#messages", "Rome.*Spain")
	page.Click("#conversations a", "older copy")
	page.See("#messages", "Lyon.*Peru.*Lima")
	if chats := browser.Eval[int](page, "conversations.querySelectorAll('a').length"); chats != 2 {
		t.Errorf("there are %d chats", chats)
	}
}

func TestDashboardKeepsAnAnswerUntilThereIsAnotherAndUndoes(t *testing.T) {
	node, page := openChats(t)
	page.Click(finishedAnswer+" button", "Regenerate")
	page.See(finishedAnswer, "Paris")
	page.Click("#undo button", "Undo")
	page.See(finishedAnswer, "Lyon")

	page.Click(finishedAnswer+" button", "Delete")
	page.Click(".user button", "Delete")
	page.Miss("#messages li, #conversations a")
	page.Click("#undo button", "Undo")
	page.Click("#undo button", "Undo")
	page.Miss("#undo")
	reloadSaved(page, "Lyon")
	page.See("#messages", "France.*Lyon")
	page.See("#model-state", "Ready")

	node.Stop()
	page.Click(finishedAnswer+" button", "Regenerate")
	page.See("#toasts", "the old one stays")
	page.See(finishedAnswer, "Lyon")
	page.Click(".user button", "Edit")
	page.Type(".editing textarea", "And of Spain?")
	page.Click(".editing button", "Send again")
	page.See("#toasts p + p", "the old one stays")
	page.See(finishedAnswer, "Lyon")
	awaitValue(page, ".editing textarea", "And of Spain?")

	page.Click("#history button", "Export")
	var export struct {
		Conversations []struct{ Messages []struct{ Content string } }
	}
	rig.Check(t, json.Unmarshal(page.Downloaded("exo-chats.json"), &export))
	if saved := export.Conversations[0].Messages; len(saved) != 2 || saved[1].Content != "Lyon, surely." {
		t.Errorf("the saved messages are %+v", saved)
	}
	page.Leave() // It complains for as long as the node is down.
}

func TestDashboardKeepsEachChatsDraftThroughAReload(t *testing.T) {
	_, page := openChats(t)
	note := filepath.Join(t.TempDir(), "note.txt")
	rig.Check(t, os.WriteFile(note, []byte("The code is 7."), 0o600))

	page.Upload("#attach-files", note)
	page.See("#attachments", "note.txt")
	page.Type("#prompt", "Half a thou")
	page.Click(finishedAnswer+" button", "Edit")
	page.Type(".editing textarea", "Par")
	page.Click("[aria-controls=controls]", "")
	page.Type("[name=system]", "Be bri")
	page.Reload()
	wantFirstDraft := func() {
		awaitValue(page, "#prompt", "Half a thou")
		awaitValue(page, ".editing textarea", "Par")
		awaitValue(page, "[name=system]", "Be bri")
		page.See("#attachments", "note.txt")
	}
	wantFirstDraft()

	page.Click("#history button", "New chat")
	awaitValue(page, "#prompt", "")
	page.Miss("#attachments button")
	page.Click("[aria-controls=controls]", "")
	page.Type("[name=max_tokens]", "2")
	page.Type("#prompt", "Hello")
	page.Reload()
	awaitValue(page, "#prompt", "Hello")
	awaitValue(page, "[name=max_tokens]", "2")
	page.Click("#send", "")
	page.See(finishedAnswer, "cut off at its limit")
	page.Click("#history button", "New chat")
	page.See("#opening", "")
	awaitValue(page, "[name=max_tokens]", "")
	awaitValue(page, "#prompt", "")

	page.Click("#conversations a", "first")
	wantFirstDraft()
	page.Click(".editing button", "Cancel")
	page.Click("#send", "")
	page.See(".user", "note.txt.*The code is 7.*Half a thou")
	page.See(finishedAnswer, "tok/s")
	reloadSaved(page, "Half a thou.*tok.*Be bri")
	page.See("#conversations a[aria-current]", "first") // The draft has been read by then.
	awaitValue(page, "#prompt", "")
	page.Miss("#attachments button, .editing")
}
