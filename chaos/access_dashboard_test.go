//go:build clients

package chaos

import (
	"strings"
	"testing"

	"exo/chaos/internal/browser"
	"exo/chaos/internal/rig"
)

func TestDashboardInvitesJoinsRemovesAndSignsAPhoneIn(t *testing.T) {
	c := rig.OnLoopback(t)
	// Different cluster keys make strangers of two nodes on one computer.
	a, b := c.Start("a", rig.Keyed(rig.NewKey(t)), rig.Args("--no-worker")), c.Start("b", rig.Keyed(rig.NewKey(t)), rig.Args("--no-worker"))
	page := browser.Open(t, a.API.URL+"/#/access")
	page.Type("[name=key]", a.API.Key+"\r")
	page.See("[data-live=members] li", "not a member")
	page.Click("[data-live=members] button", "Invite")
	code := strings.TrimPrefix(page.See("#secret code", "exo join"), "exo join ")

	other := page.Tab(b.API.URL + "/#/access")
	other.Type("[name=key]", b.API.Key+"\r")
	other.Type("[name=code]", code+"\r")
	other.See("#toasts p", "Joined the cluster")
	c.Settle()

	page = browser.Open(t, a.API.URL+"/#key="+a.API.Key)
	page.Click("nav a", "Access")
	page.Click("button", "Sign in a phone")
	key := page.See("#secret code", "exo-key-")
	page.Click("#secret [data-action=close]", "")

	phone := browser.Open(t, b.API.URL+"/#key="+key)
	phone.See("h1", "Chat")
	phone.See(".health", "2 nodes")
	if address := browser.Eval[string](phone, "location.href"); strings.Contains(address, key) {
		t.Errorf("the key stays in the address %s", address)
	}

	page.Click("#keys button", "Revoke")
	page.Click("#confirm-yes", "")
	phone.See("#sign-in", "needs an API key")
	phone.Complaints()

	page.Click("[data-live=members] button", "Remove")
	page.Click("#confirm-yes", "")
	page.Miss("#member-" + b.ID)
}

func TestDashboardChatsWithAKeyThatMayOnlyUseAndCanSignOutOfIt(t *testing.T) {
	a := rig.OnLoopback(t).Start("a")
	page := browser.Open(t, a.API.URL+"/#key="+a.MustExo("api-key", "create", "phone"))
	page.Choose("#chat-model", "SmolLM2-135M-Instruct$")
	page.Click("[aria-controls=controls]", "")
	page.Type("[name=max_tokens]", "8")
	page.Type("#prompt", "Hello.\r")
	page.See(finishedAnswer, "tok/s")
	page.Click("nav a", "Access")
	page.See("#keys .forbidden", `needs "manage"`)
	page.Complaints()

	page.Click("button", "Sign out") // This browser needs no key, and then manages again.
	page.See("#keys li", "phone")
	page.Miss("#sign-out")
}
